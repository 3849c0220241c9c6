"""The tools of one chat, and the running of a model's calls to them."""

import asyncio
import contextvars
import queue
import threading
from collections import ChainMap, Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, cast

from ..conf import settings
from ..exceptions import InvalidInput
from ..journal.identity import Identity
from ..journal.journal import Place
from ..runtime import transactions
from ..runtime.invoking import closing_connections
from ..runtime.take import running
from ..space.faces import Face, block
from ..tools.functions import FunctionTool
from ..tools.tool import Search, Tool, ToolSet, run_tool
from .replies import Message
from .resuming import Chain

MOST_AT_ONCE = 32
SHOWN_ARGUMENTS = 2000

Tools = ToolSet | Callable[..., Any] | Iterable[ToolSet | Callable[..., Any]] | None
Job = Callable[[], Coroutine[Any, Any, Message]]


class Offer(NamedTuple):
    shown: Mapping[str, Tool]
    callable: Mapping[str, Tool]  # Also those that were found, and that no longer fit.


class Toolbox:
    def __init__(self, tools: Tools) -> None:
        given = list(tools) if isinstance(tools, Iterable) else [] if tools is None else [tools]
        self._sets = [each for each in given if isinstance(each, ToolSet)]
        self._functions = [FunctionTool(each) for each in given if not isinstance(each, ToolSet)]

    def identify(self, identity: Identity) -> list[Any]:
        return [
            *(each.identify(identity) for each in self._functions),
            *(each.identity() for each in self._sets),
        ]

    async def offer(self, face: Face, messages: list[Message], forced: str | None) -> Offer:
        """For the turn that follows `messages`. `forced` names the tool that the model must call."""
        most = settings().discovery_tools.max_tools
        sets = {each: await each.current(face) for each in self._sets}
        hidden = _too_many(sets, most - len(self._functions))
        given: list[Tool] = [*self._functions]
        given += (tool for each in self._sets if each not in hidden for tool in sets[each].values())
        search = _one_search([*(each.search() for each in hidden), *given])
        if search is None:
            return Offer(shown := _by_name(given), shown)
        shown = _by_name([*(each for each in given if not isinstance(each, Search)), search])
        for each in hidden:
            if forced and forced in sets[each]:
                shown.setdefault(forced, sets[each][forced])
        found = await _found(search, messages, lambda scope: scope.current(face))
        latest = islice((each for each in found.items() if each[0] not in shown), max(most - len(shown), 0))
        return Offer(shown | dict(latest), found | shown)

    async def resumed(self, face: Face, messages: list[Message]) -> Mapping[str, Tool]:
        """For a turn of an earlier attempt, when the fleet may have been on either side of the limit."""
        sets = [await each.recent(face) for each in self._sets]
        stand_ins = [each.search() for each in self._sets]
        others = [tools.values() for tools, stand_in in zip(sets, stand_ins, strict=True) if not stand_in]
        own: dict[str, Tool] = {each.name: each for each in self._functions}
        if search := _one_search([*stand_ins, *(tool for tools in others for tool in tools)]):
            own.setdefault(search.name, search)
            sets.append(await _found(search, messages, lambda scope: scope.recent(face)))
        return _first_of([own, *sets])


def _first_of(sets: list[Mapping[str, Tool]]) -> Mapping[str, Tool]:
    return ChainMap(*cast(list[dict[str, Tool]], sets))


def _one_search(tools: list[Tool | None]) -> Search | None:
    """The searches among these, as one that looks wherever any of them does."""
    searches = [each for each in tools if isinstance(each, Search)]
    return searches[0].over([scope for each in searches for scope in each.scopes]) if searches else None


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    by_name = {tool.name: tool for tool in tools}
    if len(by_name) < len(tools):
        [(name, _)] = Counter(tool.name for tool in tools).most_common(1)
        raise InvalidInput(f"Two tools are named {name!r}. Rename one, or leave it out.")
    return by_name


def _too_many(sets: dict[ToolSet, Mapping[str, Tool]], room: int) -> list[ToolSet]:
    """The sets to put behind a search: the largest, until half of the room is free for what it finds."""
    count, hidden = sum(map(len, sets.values())), []
    if count > room:
        for each, tools in sorted(sets.items(), key=lambda pair: -len(pair[1])):
            if count > room // 2 and tools and each.search():
                hidden.append(each)
                count -= len(tools)
    return hidden


async def _found(
    search: Search, messages: list[Message], tools_of: Callable[[ToolSet], Awaitable[Mapping[str, Tool]]]
) -> dict[str, Tool]:
    """The tools that searches named and that are still within reach, the latest search first.

    They are read from the messages, so are the same after a crash, and in a later turn of the conversation.
    """
    results: list[list[str]] = []
    asked: set[str] = set()
    for message in messages:
        if message["role"] == "assistant":
            calls = [each for each in message.get("tool_calls") or () if isinstance(each, Mapping)]
            asked = {str(c.get("id")) for c in calls if c.get("function", {}).get("name") == search.name}
        elif str(message.get("tool_call_id")) in asked and isinstance(message.get("content"), str):
            results.append(search.named_in(message["content"]))
    reach = _first_of([await tools_of(scope) for scope in search.scopes if results])
    return {name: reach[name] for names in reversed(results) for name in names if name in reach}


async def answer_calls(
    face: Face, tools: Mapping[str, Tool], calls: list[Message], chain: Chain | None
) -> list[Message]:
    """Runs a turn's calls side by side, and gives their tool messages in order."""
    jobs: list[Job] = [
        partial(_answer, face, tools, call, chain.place_of(index, call) if chain else None)
        for index, call in enumerate(calls)
    ]
    if len(jobs) == 1 or await transactions.tied_to_thread(face):
        return [await job() for job in jobs]
    messages = []
    for start in range(0, len(jobs), MOST_AT_ONCE):
        batch = jobs[start : start + MOST_AT_ONCE]
        messages += _on_threads(batch) if face.blocking else await _on_tasks(batch)
    return messages


async def _answer(face: Face, tools: Mapping[str, Tool], call: Message, place: Place | None) -> Message:
    take, name, arguments = running.get(), call["function"]["name"], call["function"]["arguments"]
    shown = {"id": str(call["id"])[:200], "name": name[:200]}
    if take:
        take.log("tool", shown | {"status": "started", "arguments": arguments[:SHOWN_ARGUMENTS]})
    result = await run_tool(face, tools, name, arguments, place)
    if take:
        take.log("tool", shown | {"status": "done" if result.ok else "error", "replayed": result.replayed})
    return {"role": "tool", "tool_call_id": call["id"], "content": result.content}


async def _on_tasks(jobs: list[Job]) -> list[Message]:
    return _all_or_error(await asyncio.gather(*(job() for job in jobs), return_exceptions=True))


def _all_or_error(outcomes: list[Message | BaseException]) -> list[Message]:
    """All calls end before one's exception is raised, so a later attempt repeats none of the others."""
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return cast(list[Message], outcomes)


def _on_threads(jobs: list[Job]) -> list[Message]:
    # Daemon threads, like the handler's own: a tool that hangs must not keep the process from exiting.
    results: list[queue.SimpleQueue[Message | BaseException]] = [queue.SimpleQueue() for _ in jobs]

    def run(job: Job, result: queue.SimpleQueue[Message | BaseException]) -> None:
        try:
            result.put(closing_connections(block, job()))
        except BaseException as error:
            result.put(error)

    for job, result in zip(jobs, results, strict=True):
        threading.Thread(target=contextvars.copy_context().run, args=(run, job, result), daemon=True).start()
    return _all_or_error([result.get() for result in results])

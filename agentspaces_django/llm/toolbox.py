"""The tools of one chat, and the running of a model's calls to them."""

import asyncio
import contextvars
import queue
import threading
from collections import ChainMap, Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping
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

    async def offer(
        self, face: Face, messages: list[Message], forced: str | None = None, *, resumed: bool = False
    ) -> Offer:
        """For the turn that follows `messages`. `forced` names the tool that the model must call.

        What searches found is read from the messages, so it is the same after a crash, and in a later turn
        of the conversation.
        """

        async def tools_of(tools: ToolSet) -> Mapping[str, Tool]:
            return await (tools.recent(face) if resumed else tools.current(face))

        most = settings().discovery_tools.max_tools
        sets = [(each, await tools_of(each)) for each in self._sets]
        # The fleet may have been on either side of the limit when an earlier attempt's model was asked.
        hidden = [] if resumed else _too_many(sets, most - len(self._functions))
        given = [*self._functions, *(t for each, tools in sets if each not in hidden for t in tools.values())]
        searches = [search for each in (self._sets if resumed else hidden) if (search := each.search())]
        searches += [each for each in given if isinstance(each, Search)]
        shown = _by_name([each for each in given if not isinstance(each, Search)])
        if not searches or (resumed and searches[0].name in shown):
            return Offer(shown, shown)
        search = searches[0].over([scope for each in searches for scope in each.scopes])
        shown = _by_name([*shown.values(), search])
        found: dict[str, Tool] = {}
        if names := _found(search, messages):
            reach = ChainMap[str, Tool](*[cast(Any, await tools_of(scope)) for scope in search.scopes])
            found = {name: reach[name] for name in names if name in reach and name not in shown}
        for each, tools in sets:
            if forced and each in hidden and forced in tools:
                shown.setdefault(forced, tools[forced])
        latest = islice((each for each in found.items() if each[0] not in shown), max(most - len(shown), 0))
        return Offer(shown | dict(latest), found | shown)


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    by_name = {tool.name: tool for tool in tools}
    if len(by_name) < len(tools):
        [(name, _)] = Counter(tool.name for tool in tools).most_common(1)
        raise InvalidInput(f"Two tools are named {name!r}. Rename one, or leave it out.")
    return by_name


def _too_many(sets: list[tuple[ToolSet, Mapping[str, Tool]]], room: int) -> list[ToolSet]:
    """The sets to put behind a search: the largest, until half of the room is free for what it finds."""
    count, hidden = sum(len(tools) for _, tools in sets), []
    if count > room:
        for each, tools in sorted(sets, key=lambda pair: -len(pair[1])):
            if count > room // 2 and tools and each.search():
                hidden.append(each)
                count -= len(tools)
    return hidden


def _found(search: Search, messages: list[Message]) -> list[str]:
    """The names that searches gave, the latest search first."""
    results: list[list[str]] = []
    asked: set[str] = set()
    for message in messages:
        if message["role"] == "assistant":
            calls = [each for each in message.get("tool_calls") or () if isinstance(each, Mapping)]
            asked = {str(c.get("id")) for c in calls if c.get("function", {}).get("name") == search.name}
        elif str(message.get("tool_call_id")) in asked and isinstance(message.get("content"), str):
            results.append(search.named_in(message["content"]))
    return [name for names in reversed(results) for name in names]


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

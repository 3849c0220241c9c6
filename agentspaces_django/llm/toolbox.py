"""The tools of one chat, and the running of a model's calls to them."""

import asyncio
import contextvars
import queue
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import partial
from typing import Any, cast

from ..exceptions import InvalidInput
from ..journal.identity import Identity
from ..journal.journal import Place
from ..runtime import transactions
from ..runtime.invoking import closing_connections
from ..runtime.take import running
from ..space.faces import Face, block
from ..tools.functions import FunctionTool
from ..tools.tool import Tool, ToolSet, run_tool
from .replies import Message
from .resuming import Chain

MOST_AT_ONCE = 32
SHOWN_ARGUMENTS = 2000

Tools = ToolSet | Callable[..., Any] | Iterable[ToolSet | Callable[..., Any]] | None
Job = Callable[[], Coroutine[Any, Any, Message]]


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

    async def current(self, face: Face, *, resumed: bool = False) -> dict[str, Tool]:
        tools: list[Tool] = [*self._functions]
        for each in self._sets:
            tools += (await (each.recent(face) if resumed else each.current(face))).values()
        by_name = {tool.name: tool for tool in tools}
        if len(by_name) < len(tools):
            [(name, _)] = Counter(tool.name for tool in tools).most_common(1)
            raise InvalidInput(f"Two tools are named {name!r}. Rename one, or leave it out.")
        return by_name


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

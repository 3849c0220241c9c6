"""The tools of one chat, and the running of a model's calls to them."""

import asyncio
import contextvars
import json
import queue
import re
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import partial
from hashlib import blake2b
from typing import Any

from ..exceptions import InvalidInput, ToolError
from ..runtime import outbox
from ..runtime.take import running, step_key
from ..space.faces import Face, block
from ..tools.functions import FunctionTool, closing_connections
from ..tools.tool import Tool, ToolSet, parse_arguments, run_tool
from .replies import Message

MOST_AT_ONCE = 32
SHOWN_ARGUMENTS = 2000

Tools = ToolSet | Callable[..., Any] | Iterable[ToolSet | Callable[..., Any]] | None
Job = Callable[[], Coroutine[Any, Any, Message]]


class Toolbox:
    def __init__(self, tools: Tools) -> None:
        given = list(tools) if isinstance(tools, Iterable) else [] if tools is None else [tools]
        self._sets = [each for each in given if isinstance(each, ToolSet)]
        self._functions = [FunctionTool(each) for each in given if not isinstance(each, ToolSet)]

    async def current(self, face: Face) -> dict[str, Tool]:
        tools: list[Tool] = [*self._functions]
        for each in self._sets:
            tools += (await each.current(face)).values()
        by_name = {tool.name: tool for tool in tools}
        if len(by_name) < len(tools):
            [(name, _)] = Counter(tool.name for tool in tools).most_common(1)
            raise InvalidInput(f"Two tools are named {name!r}. Rename one, or leave it out.")
        return by_name


async def answer_calls(face: Face, tools: Mapping[str, Tool], calls: list[Message]) -> list[Message]:
    """Runs a turn's calls side by side, and gives their tool messages in order."""
    jobs: list[Job] = [partial(_answer, face, tools, call, _idempotency_key(call)) for call in calls]
    # Another thread would not see the caller's transaction.
    if len(jobs) == 1 or (face.blocking and await outbox.transactions(face)):
        return [await job() for job in jobs]
    messages = []
    for start in range(0, len(jobs), MOST_AT_ONCE):
        batch = jobs[start : start + MOST_AT_ONCE]
        messages += _on_threads(batch) if face.blocking else await _on_tasks(batch)
    return messages


def well_formed(call: Message) -> Message:
    """A call as it is sent back. Providers refuse a history that holds their own model's malformed calls."""
    function = call["function"]
    name = re.sub(r"[^A-Za-z0-9_-]", "_", function["name"])[:64] or "unnamed"
    try:
        arguments = function["arguments"] if parse_arguments(function["arguments"]) else "{}"
    except ToolError:
        arguments = "{}"
    return call | {"function": function | {"name": name, "arguments": arguments}}


def _idempotency_key(call: Message) -> str:
    """Depends on what is asked and how often, and not on the call's id, which differs between attempts."""
    take = running.get()
    if take is None:
        return ""
    function = call["function"]
    try:
        arguments = json.dumps(json.loads(function["arguments"]), sort_keys=True)
    except (ValueError, RecursionError):
        arguments = function["arguments"]
    asked = blake2b(f"{take.idempotency_key}\0{function['name']}\0{arguments}".encode(), digest_size=16)
    asked.update(b"%d" % take.occurrence(asked.digest()))
    return asked.hexdigest()


async def _answer(face: Face, tools: Mapping[str, Tool], call: Message, key: str) -> Message:
    take, name, arguments = running.get(), call["function"]["name"], call["function"]["arguments"]
    shown = {"id": str(call["id"])[:200], "name": name[:200]}
    if take:
        take.log("tool", shown | {"status": "started", "arguments": arguments[:SHOWN_ARGUMENTS]})
    before = step_key.set(key)
    try:
        result = await run_tool(face, tools, name, arguments)
    finally:
        step_key.reset(before)
    if take:
        take.log("tool", shown | {"status": "done" if result.ok else "error"})
    return {"role": "tool", "tool_call_id": call["id"], "content": result.content}


async def _on_tasks(jobs: list[Job]) -> list[Message]:
    tasks = [asyncio.ensure_future(job()) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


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
    messages = []
    for outcome in [result.get() for result in results]:
        if isinstance(outcome, BaseException):
            raise outcome
        messages.append(outcome)
    return messages

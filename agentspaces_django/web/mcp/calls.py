"""A call to a tool. For an agent's, that is a task, which lives no longer than the request."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

import anyio
from mcp import types
from pydantic_core import to_json
from rest_framework.exceptions import ValidationError

from ...agents.returns import Encoded
from ...conf import settings
from ...exceptions import (
    EntryRejected,
    FleetError,
    InvalidInput,
    KeyConflict,
    NotPermitted,
    RedisUnavailable,
    TaskCancelled,
    TaskError,
    TaskExpired,
    TaskFailed,
    TaskLost,
    TaskTimeout,
    ToolError,
)
from ...group import connect
from ...space.faces import AWAITING
from ...space.payloads import dump
from ...space.store import Draft
from ...tasks import sending, waiting
from ...tasks.following import Event, follow
from ...tasks.outcomes import Answer
from ...tools.agents import AgentTool
from ...tools.tool import Tool, object_schema
from ..api import offers
from . import errors
from .catalogue import listing_of
from .results import plain
from .threads import off_loop

Report = Callable[[float, None, str], Awaitable[None]]

TASK_KEY = "agentspaces/task"

# A cancellation can overtake its task on the way to Redis, and waits this long for it.
OVERTAKING = 2.0

TEXT_INTERVAL = 0.2
LONGEST_MESSAGE = 1000


async def call(
    tool: Tool, arguments: dict[str, Any], owner: str, key: str | None, report: Report | None
) -> types.CallToolResult:
    """`key` names the request, for `cancel_request`. Every failure is a result, so the model can read it."""
    meta = None
    try:
        if not isinstance(tool, AgentTool):
            return _result(*_as_json(await tool.run(AWAITING, arguments)))
        draft = await _draft(tool, arguments, owner, key)
        meta = {TASK_KEY: draft.header.id}
        answer = await _answer(draft, report)
        value, listing = plain(answer.json()), listing_of(tool)
        assert listing and listing.output
        return _result(_text(value), listing.output.structured(answer, value), meta)
    except Exception as error:
        said = [types.TextContent(text=plain(dump(_explain(tool, error))))]
        return types.CallToolResult(content=[*said], is_error=True, _meta=meta)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def _as_json(text: str) -> tuple[str, dict[str, Any]]:
    try:
        value = plain(text.encode())
    except ValueError:
        value = text
    return text, value if isinstance(value, dict) else {"result": value}


def _result(text: str, structured: dict[str, Any], meta: Any = None) -> types.CallToolResult:
    content = types.TextContent(text=text)
    return types.CallToolResult(content=[content], structured_content=structured, _meta=meta)


def _explain(tool: Tool, error: Exception) -> str:
    match error:
        case ToolError(__context__=TaskError() | NotPermitted() | EntryRejected() as cause):
            # Its own words are for the fleet's models, and may quote an exception.
            return _explain(tool, cause)
        case TaskFailed():
            return f"{tool.name} failed: {error.public_reason}"
        case TaskTimeout():
            ending = ", and was cancelled." if isinstance(tool, AgentTool) else "."
            return f"{tool.name} did not answer in time{ending}"
        case TaskCancelled():
            return "The task was cancelled."
        case TaskExpired() | TaskLost():
            return "The task was dropped before it ended."
        case KeyConflict() if isinstance(tool, AgentTool):
            return "This session has used that request id for another call. Give each request its own."
        case ValidationError(detail={"input": said}):
            return str(said)
        case ToolError() | InvalidInput():
            return str(error)
    return errors.message_of(errors.public(error))


async def _draft(tool: AgentTool, arguments: dict[str, Any], owner: str, key: str | None) -> Draft:
    data: Any = arguments
    if object_schema(tool.skill.input_schema).get("type") != "object":
        if "input" not in arguments:
            raise ToolError(f"{tool.name} needs the argument 'input'.")
        data = arguments["input"]
    draft = await off_loop(offers.draft_for, tool.card, [tool.skill], data, owner)
    return await sending.keyed(AWAITING, draft, key) if key else draft


async def _answer(draft: Draft, report: Report | None) -> Answer:
    task_id, timeout = draft.header.id, settings().mcp.timeout
    try:
        if report is None:
            return await waiting.call(AWAITING, draft, timeout)
        deadline, draft.awaited = time.monotonic() + timeout, True
        await sending.send_now(AWAITING, [draft])
        with suppress(FleetError):  # The wait that follows says what went wrong, if the task did.
            await _relay(task_id, timeout, report)
        left = max(deadline - time.monotonic(), 0)
        answer = (await waiting.wait_for(AWAITING, [task_id], left))[task_id]
        assert isinstance(answer, Answer)
        return answer
    except (TaskTimeout, asyncio.CancelledError):
        with anyio.move_on_after(2 * OVERTAKING, shield=True), suppress(RedisUnavailable):
            await _cancel(task_id)
        raise


async def _relay(task_id: str, timeout: float, report: Report) -> None:
    """Reports the task's events until it ends. Progress must rise, and has no total, so it counts them."""
    count, text, text_due = 0, "", 0.0
    async with aclosing(follow(AWAITING, task_id, timeout=timeout)) as events:
        async for event in events:
            if event.type == "token":
                message = text = (text + event.data)[-LONGEST_MESSAGE:]
                if time.monotonic() < text_due:
                    continue
                text_due = time.monotonic() + TEXT_INTERVAL
            elif not (message := _message(event)):
                continue
            text = "" if event.type == "restarted" else text
            await report(count := count + 1, None, message)


def _message(event: Event) -> str:
    match event.type:
        case "started" | "restarted":
            return f"Task {event.task} {event.type}."
        case "progress":
            return _text(plain(dump(event.data)))[:LONGEST_MESSAGE]
    return ""


async def _cancel(task_id: str) -> None:
    store, deadline = await connect(AWAITING), time.monotonic() + OVERTAKING
    while await store.poll([task_id]) == [None] and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    await store.cancel(task_id)


async def cancel_request(owner: str, key: str) -> None:
    """Works in any process, as a keyed task's id depends on nothing but its owner and its key."""
    blank = sending.draft(Encoded("", b"null", {}), "", {"owner": owner}, owed=True)
    await _cancel((await sending.keyed(AWAITING, blank, key)).header.id)

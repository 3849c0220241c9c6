"""A call to a tool. For an agent's, that is a task, which lives no longer than the request."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

import anyio
from mcp import types
from pydantic_core import to_json
from rest_framework.exceptions import ValidationError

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
from ...space.drafts import Draft
from ...space.faces import AWAITING
from ...space.payloads import dump
from ...tasks import sending, waiting
from ...tasks.following import Event, follow
from ...tasks.outcomes import Answer
from ...tools.agent_tool import AgentTool
from ...tools.tool import Tool
from ...usage.records import charged_to
from ..api import offers
from . import errors
from .catalogue import listing_of
from .results import plain
from .threads import off_loop

logger = logging.getLogger(__name__)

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
            with charged_to(owner):  # A search may call an embedding model.
                text = await tool.run(AWAITING, arguments)
            return _result(text, plain(text.encode()))
        draft = await _draft(tool, arguments, owner, key)
        meta = {TASK_KEY: draft.header.id}
        value, listing = plain((await _answer(draft, report)).json()), listing_of(tool)
        assert listing and listing.output
        if misfit := listing.output.misfit(structured := listing.output.structured(value)):
            said = f"{tool.name} finished, but its result does not fit its output schema ({misfit})."
            logger.warning("%s Correct the handler's return hint.", said)
            return _error([f"{said} The result follows.", _text(value)], meta)
        return _result(_text(value), structured, meta)
    except Exception as error:
        return _error([plain(dump(_explain(tool, error)))], meta)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def _error(texts: list[str], meta: Any) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=each) for each in texts], is_error=True, _meta=meta
    )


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
    draft = await off_loop(offers.draft_for, tool.card, [tool.skill], tool.input_in(arguments), owner)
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
    await _cancel(sending.keyed_id((await connect(AWAITING)).keyring, owner, key))

"""MCP over standard input and output, for one client that acts as one user."""

import signal
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, BinaryIO, TextIO

import anyio
from anyio.abc import TaskGroup
from mcp import types
from mcp.server.context import CallNext, HandlerResult
from mcp.server.stdio import stdio_server

from ...trust import tokens
from . import catalogue
from .server import Caller, Context, FleetServer
from .threads import off_loop

# This often, it checks that its user is still active.
RECHECK = 2.0


async def _lines(source: BinaryIO) -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, and would hold the process until the client's next line."""
    while line := await anyio.to_thread.run_sync(source.readline, abandon_on_cancel=True):
        yield line.decode(errors="replace")


class _Announcer:
    """Sends `list_changed` to a client of the older protocol, which does not ask for it."""

    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._started = False

    async def __call__(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        if ctx.method == "notifications/initialized" and not self._started:
            self._started, known = True, ""
            with suppress(Exception):  # The client then hears of the list as soon as it can be read.
                known = await catalogue.edition.current()
            self._group.start_soon(self._announce, ctx, known)
        return await call_next(ctx)

    async def _announce(self, ctx: Context, known: str) -> None:
        async for _ in catalogue.edition.changes(known):
            await ctx.session.send_notification(types.ToolListChangedNotification())


async def _watch(user: Any) -> None:
    while True:
        await anyio.sleep(RECHECK)
        await off_loop(tokens.holder, user.get_username())


async def _until_signalled(group: TaskGroup) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as received:
        await anext(received)
    group.cancel_scope.cancel()


async def _serve(user: Any, source: BinaryIO, sink: TextIO) -> None:
    server, lines = FleetServer(lambda ctx: Caller(str(user.pk))), _lines(source)
    async with anyio.create_task_group() as group:
        server.middleware.append(_Announcer(group))
        group.start_soon(_watch, user)
        group.start_soon(_until_signalled, group)
        async with stdio_server(lines, anyio.wrap_file(sink)) as (reading, writing):  # type: ignore[arg-type]
            await server.run(reading, writing, server.create_initialization_options())
        group.cancel_scope.cancel()


def serve(user: Any, source: BinaryIO, sink: TextIO) -> None:
    """Until `source` ends, a signal comes or the user is disabled. Calls still running are then cancelled."""
    try:
        anyio.run(_serve, user, source, sink)
    except ExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        raise errors.exceptions[0] from None

"""The protocol's handlers, which both transports share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, NamedTuple

import anyio
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from ...conf import settings
from . import calls, catalogue, errors

Context = ServerRequestContext[Any, Any]


class Caller(NamedTuple):
    owner: str
    key: str | None = None  # Names this request, where another process may be asked to cancel it.


@contextmanager
def _discreet() -> Iterator[None]:
    """On the older protocol, the SDK would send an exception's own message."""
    try:
        yield
    except MCPError:
        raise
    except Exception as error:
        raise MCPError(types.INTERNAL_ERROR, errors.message_of(errors.public(error))) from None


async def _list_tools(ctx: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    # A cursor is the last name given, so it holds in any process and across changes.
    after, size = (params and params.cursor) or "", settings().mcp.page_size
    with _discreet():
        tools = [tool for tool in await catalogue.listed() if tool.name > after]
    cursor = tools[size - 1].name if len(tools) > size else None
    return types.ListToolsResult(tools=tools[:size], next_cursor=cursor)


async def _listen(
    ctx: Context, params: types.SubscriptionsListenRequestParams
) -> types.SubscriptionsListenResult:
    with _discreet():
        known = await catalogue.edition.current()
    bus = InMemorySubscriptionBus()

    async def publish() -> None:
        async for _ in catalogue.edition.changes(known):
            await bus.publish(ToolsListChanged())

    async with anyio.create_task_group() as group:
        group.start_soon(publish)
        result = await ListenHandler(bus)(ctx, params)
        group.cancel_scope.cancel()
    return result


class FleetServer(Server[Any]):
    def __init__(self, caller_of: Callable[[Context], Caller]) -> None:
        super().__init__(
            "agentspaces",
            version=version("agentspaces-django"),
            on_list_tools=_list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=_listen,
            # Arguments come from the body alone. Without this, each call would list every tool.
            get_tool_input_schema=lambda name: None,
        )
        self._caller_of = caller_of

    def create_initialization_options(self, *args: Any, **kwargs: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        owner, key = self._caller_of(ctx)
        with _discreet():
            tool = await catalogue.find(params.name, owner)
        if tool is None:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name[:80]!r}.")
        watched = (ctx.meta or {}).get("progress_token") is not None
        report = ctx.session.report_progress if watched else None
        return await calls.call(tool, params.arguments or {}, owner, key, report)

"""MCP over Streamable HTTP. No process keeps anything between requests, so any of them can take the next."""

import asyncio
import contextvars
import signal
import sys
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic_core import from_json
from rest_framework.exceptions import APIException, ParseError

from ..access import headers_of
from ..api.errors import Unavailable
from . import calls, errors, gate, sessions
from .replies import Reply
from .server import Caller, FleetServer

# This often, an open request checks that its token still works.
RECHECK = 1.0
KEEP_ALIVE_INTERVAL = 15.0

_CALLER = "agentspaces.caller"

_hosts: dict[object, tuple[asyncio.Task[None], asyncio.Future[None], StreamableHTTPSessionManager]] = {}


async def _manager(json_response: bool) -> StreamableHTTPSessionManager:
    """It must run in a task of its own. Some servers have no lifespan, so the first request starts that."""

    async def host() -> None:
        try:
            async with manager.run():
                started.set_result(None)
                await anyio.sleep_forever()
        finally:
            started.cancel()
            del _hosts[key]

    loop = asyncio.get_running_loop()
    if (key := (loop, json_response)) not in _hosts:
        server = FleetServer(lambda ctx: ctx.request.scope[_CALLER])  # type: ignore[union-attr]
        # The gate has limited the body, by a setting that may change.
        manager = StreamableHTTPSessionManager(
            server, json_response=json_response, stateless=True, max_request_body_size=sys.maxsize
        )
        started = loop.create_future()
        _hosts[key] = loop.create_task(host(), context=contextvars.Context()), started, manager
    _, started, manager = _hosts[key]
    await asyncio.shield(started)
    return manager


def _is_stopping() -> bool:
    """uvicorn waits for every response to end before it exits, and tells applications nothing meanwhile."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return bool(getattr(server, "should_exit", False))


def _peek(body: bytes) -> Any:
    """It is for the SDK to refuse a malformed message."""
    try:
        return from_json(body)
    except ValueError:
        return None


def _at(message: Any, *path: str) -> Any:
    for name in path:
        message = message.get(name) if isinstance(message, dict) else None
    return message


class _Exchange:
    def __init__(self, scope: Any, receive: Any, send: Any) -> None:
        self._scope, self._receive, self._reply = scope, receive, Reply(send)
        self._headers = headers_of(scope["headers"])
        self._unread: bytes | None = None
        self._work = anyio.CancelScope()
        self._refusal: APIException | None = None

    async def serve(self) -> None:
        try:
            owner = await gate.admit(self._scope, self._headers)
            self._unread = await gate.read_body(self._receive)
            with self._work, ExitStack() as stack:
                await self._dispatch(owner, _peek(self._unread), stack)
        except Exception as error:
            self._refusal = errors.public(error)
        await self._reply.finish(self._refusal)

    async def _dispatch(self, owner: str, message: Any, stack: ExitStack) -> None:
        method, in_session = _at(message, "method"), sessions.apply_to(self._headers)
        standing = self._scope["method"] == "GET" or method == "subscriptions/listen"
        stack.enter_context(self._meanwhile(self._watch(standing)))
        if standing:
            stack.enter_context(gate.standing_stream(owner))
        if in_session and self._scope["method"] == "GET":
            response = await sessions.stream(self._headers)
            await response(self._scope, self._replay, self._reply.send)
            return
        if in_session and method == "initialize":
            self._reply.headers[sessions.HEADER] = await sessions.begin()
        # On the older protocol, the SDK's event stream is slower than JSON, and is cut when a server stops.
        unwatched = method == "tools/call" and _at(message, "params", "_meta", "progressToken") is None
        if as_json := in_session and unwatched:
            stack.enter_context(self._meanwhile(self._keep_alive()))
        caller = Caller(owner, sessions.request_key(self._headers, _at(message, "id")))
        manager = await _manager(as_json)
        await manager.handle_request({**self._scope, _CALLER: caller}, self._replay, self._reply.send)
        if method == "notifications/cancelled":  # Without sessions, the SDK only acknowledges this.
            key = sessions.request_key(self._headers, _at(message, "params", "requestId"))
            if key:
                await calls.cancel_request(owner, key)

    async def _replay(self) -> Any:
        if self._unread is None:
            return await self._receive()
        body, self._unread = self._unread, None
        return {"type": "http.request", "body": body}

    @contextmanager
    def _meanwhile(self, watch: Coroutine[Any, Any, None]) -> Iterator[None]:
        """If `watch` raises, the request ends with that."""

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self._refusal = errors.public(error)
                self._work.cancel()

        task = asyncio.create_task(watch)
        task.add_done_callback(ended)
        try:
            yield
        finally:
            task.cancel()

    async def _watch(self, standing: bool) -> None:
        while True:
            await asyncio.sleep(RECHECK)
            await gate.holder(self._headers)
            if standing and _is_stopping():
                raise Unavailable

    async def _keep_alive(self) -> None:
        """What the SDK does for an event stream and not for JSON: it pings, and notices a disconnect."""
        while not self._reply.ended:
            try:
                async with asyncio.timeout(KEEP_ALIVE_INTERVAL):
                    message = await self._receive()
            except TimeoutError:
                await self._reply.keep_alive()
            else:
                if message["type"] == "http.disconnect" and not self._reply.ended:
                    raise ParseError("The client has gone.")


async def serve(scope: Any, receive: Any, send: Any) -> None:
    await _Exchange(scope, receive, send).serve()

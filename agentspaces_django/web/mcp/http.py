"""MCP over Streamable HTTP. No process keeps anything between requests, so any of them can take the next."""

import asyncio
import contextvars
import signal
import sys
from contextlib import nullcontext
from typing import Any

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic_core import from_json
from rest_framework.exceptions import APIException

from ..access import headers_of
from ..api import bodies
from ..api.errors import Unavailable
from . import calls, errors, gate, sessions
from .server import Caller, FleetServer

# This often, an open request checks that its token still works.
RECHECK = 1.0

_CALLER = "agentspaces.caller"

_managers: dict[asyncio.AbstractEventLoop, tuple[asyncio.Task[None], asyncio.Future[Any]]] = {}


async def _host(started: asyncio.Future[StreamableHTTPSessionManager]) -> None:
    try:
        server = FleetServer(lambda ctx: ctx.request.scope[_CALLER])  # type: ignore[union-attr]
        # The gate has limited the body, by a setting that may change.
        manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=sys.maxsize)
        async with manager.run():
            started.set_result(manager)
            await anyio.sleep_forever()
    except Exception as error:
        if started.done():
            raise
        started.set_exception(error)
    finally:
        del _managers[started.get_loop()]


async def _manager() -> StreamableHTTPSessionManager:
    """It must run in a task of its own. Some servers have no lifespan, so the first request starts that."""
    loop = asyncio.get_running_loop()
    if loop not in _managers:
        started = loop.create_future()
        _managers[loop] = loop.create_task(_host(started), context=contextvars.Context()), started
    return await asyncio.shield(_managers[loop][1])  # type: ignore[no-any-return]


def _is_stopping() -> bool:
    """uvicorn waits for every response to end before it exits, and tells applications nothing meanwhile."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return bool(getattr(server, "should_exit", False))


def _peek(body: bytes) -> dict[str, Any]:
    """It is for the SDK to refuse a malformed message."""
    try:
        message = from_json(body)
    except ValueError:
        return {}
    return message if isinstance(message, dict) else {}


class _Exchange:
    def __init__(self, scope: Any, receive: Any, send: Any) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._headers = headers_of(scope["headers"])
        self._unread: bytes | None = None
        self._added: list[tuple[bytes, bytes]] = []
        self._started = self._ended = False
        self._refusal: APIException | None = None

    async def receive(self) -> Any:
        if self._unread is None:
            return await self._receive()
        body, self._unread = self._unread, None
        return {"type": "http.request", "body": body}

    async def send(self, message: Any) -> None:
        if message["type"] == "http.response.start":
            self._started = True
            message = {**message, "headers": [*message.get("headers", ()), *self._added]}
        else:
            self._ended = not message.get("more_body")
        await self._send(message)

    async def serve(self) -> None:
        try:
            owner = await gate.admit(self._scope, self._headers)
            self._unread = await gate.read_body(self._receive)
            message = _peek(self._unread)
            standing = self._scope["method"] == "GET" or message.get("method") == "subscriptions/listen"
            with gate.standing_stream(owner) if standing else nullcontext(), anyio.CancelScope() as scope:
                watching = asyncio.create_task(self._watch(scope, standing))
                try:
                    await self._dispatch(owner, message)
                finally:
                    watching.cancel()
        except Exception as error:
            self._refusal = errors.public(error)
        if self._refusal and not self._started:
            await self._refuse(self._refusal)
        elif self._started and not self._ended:
            await self._send({"type": "http.response.body"})

    async def _dispatch(self, owner: str, message: dict[str, Any]) -> None:
        method, params = message.get("method"), message.get("params", {})
        in_session = sessions.apply_to(self._headers)
        if in_session and self._scope["method"] == "GET":
            response = await sessions.stream(self._headers)
            await response(self._scope, self.receive, self.send)
            return
        if in_session and method == "initialize":
            self._added.append((sessions.HEADER.encode(), (await sessions.begin()).encode()))
        scope = {
            **self._scope,
            _CALLER: Caller(owner, sessions.request_key(self._headers, message.get("id"))),
        }
        await (await _manager()).handle_request(scope, self.receive, self.send)
        # Without sessions, the SDK acknowledges this and does no more.
        cancels = method == "notifications/cancelled" and isinstance(params, dict)
        if cancels and (key := sessions.request_key(self._headers, params.get("requestId"))):
            await calls.cancel_request(owner, key)

    async def _watch(self, scope: anyio.CancelScope, standing: bool) -> None:
        try:
            while True:
                await asyncio.sleep(RECHECK)
                await gate.holder(self._headers)
                if standing and _is_stopping():
                    raise Unavailable
        except Exception as error:
            self._refusal = errors.public(error)
            scope.cancel()

    async def _refuse(self, error: APIException) -> None:
        status = error.status_code
        body = bodies.encode(errors.body_of(errors.message_of(error), status))
        headers = {"content-type": bodies.JSON, "content-length": len(body), "cache-control": "no-store"}
        if status == 401:
            headers["www-authenticate"] = "Bearer"
        if status == 405:
            headers["allow"] = ", ".join(gate.METHODS)
        if wait := getattr(error, "wait", None):
            headers["retry-after"] = wait
        raw = [(name.encode(), str(value).encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})
        await self._send({"type": "http.response.body", "body": body})


async def serve(scope: Any, receive: Any, send: Any) -> None:
    await _Exchange(scope, receive, send).serve()

"""The transports under `fleet.openai()` and `fleet.async_openai()`. They see every round trip.

They hand each request to a plain client, which honours the proxy environment variables. That client belongs
to one process and one event loop, so an OpenAI object may be made at import time and used anywhere.
"""

import asyncio
import os
import ssl
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager
from functools import cache

import httpx2

from ..runtime import database
from ..space.faces import AWAITING, BLOCKING, block, refuse_blocking_the_hub
from ..space.hub import inherited
from .calls import ModelCall
from .throttling import Throttle

_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=100)


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class _Clients:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocking: httpx2.Client | None = None
        self._by_loop: dict[asyncio.AbstractEventLoop, httpx2.AsyncClient] = {}

    def blocking(self) -> httpx2.Client:
        with self._lock:
            self._blocking = self._blocking or httpx2.Client(verify=_ssl_context(), limits=_LIMITS)
            return self._blocking

    def awaiting(self) -> httpx2.AsyncClient:
        loop = asyncio.get_running_loop()
        with self._lock:
            if loop not in self._by_loop:
                self._by_loop = {each: c for each, c in self._by_loop.items() if not each.is_closed()}
                self._by_loop[loop] = httpx2.AsyncClient(verify=_ssl_context(), limits=_LIMITS)
            return self._by_loop[loop]


_clients = _Clients()


def _after_fork() -> None:
    global _clients
    inherited.append(_clients)
    _clients = _Clients()


os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def _finishing_on_error(call: ModelCall) -> Iterator[None]:
    try:
        yield
    except GeneratorExit:
        raise
    except BaseException as error:
        call.finish(error)
        raise


class _Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Passes the bytes on untouched. The SDK may stop before their end, so closing finishes the call too."""

    def __init__(self, call: ModelCall, upstream: httpx2.Response) -> None:
        self._call = call
        self._upstream = upstream
        self._read = False
        call.status, call.headers = upstream.status_code, upstream.headers

    def response(self) -> httpx2.Response:
        upstream = self._upstream
        return httpx2.Response(
            upstream.status_code,
            headers=upstream.headers,
            stream=self,
            extensions=upstream.extensions,
            request=self._call.request,
        )

    def _first_read(self) -> bool:
        # After [DONE] the SDK iterates again, to drain the connection.
        first, self._read = not self._read, True
        return first

    def __iter__(self) -> Iterator[bytes]:
        if self._first_read():
            self._chunks = self._upstream.iter_raw()
        with _finishing_on_error(self._call):
            for chunk in self._chunks:
                self._call.progress()
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._first_read():
            self._achunks = self._upstream.aiter_raw()
        with _finishing_on_error(self._call):
            async for chunk in self._achunks:
                self._call.progress()
                yield chunk

    def close(self) -> None:
        self._call.finish()
        self._upstream.close()

    async def aclose(self) -> None:
        self._call.finish()
        await self._upstream.aclose()


class Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    def __init__(self, provider: str, retries: bool) -> None:
        self._provider = provider
        self._retries = retries

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        refuse_blocking_the_hub()
        throttle = Throttle(self._provider, request, self._retries)
        while (response := self._send(request)).status_code == 429:
            with closing(response):
                response.read()
            if not block(throttle.wait_out(BLOCKING, response)):
                break
        return response

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        throttle = Throttle(self._provider, request, self._retries)
        while (response := await self._asend(request)).status_code == 429:
            async with aclosing(response):
                await response.aread()
            if not await throttle.wait_out(AWAITING, response):
                break
        return response

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        call = ModelCall(self._provider, request)
        with _finishing_on_error(call):
            call.start()
            if call.take:
                database.close_idle()
            return _Body(call, _clients.blocking().send(request, stream=True)).response()

    async def _asend(self, request: httpx2.Request) -> httpx2.Response:
        call = ModelCall(self._provider, request)
        with _finishing_on_error(call):
            call.start()
            if call.take:
                await database.give_back(AWAITING)
            return _Body(call, await _clients.awaiting().send(request, stream=True)).response()

"""The transport under `fleet.openai()` and `fleet.async_openai()`. It sees every round trip."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, contextmanager
from functools import partial

import httpx2
from django import db

from ..runtime import database
from ..space.faces import AWAITING, BLOCKING, Face, block, refuse_blocking_the_hub
from ..usage.meter import Attribution, Meter
from . import connections
from .calls import ModelCall, is_json
from .recording import Recording
from .served import FLEET_HOST, ServedConnection
from .throttling import Throttle, pause


def _is_metered(call: ModelCall) -> bool:
    """What the fleet serves is metered by the process that talks to the provider."""
    request = call.request
    return call.metered and request.method == "POST" and request.url.host != FLEET_HOST and is_json(request)


def _without(headers: httpx2.Headers, *names: str) -> httpx2.Headers:
    return httpx2.Headers(
        [(name, value) for name, value in headers.raw if name.decode().lower() not in names]
    )


class _Exchange(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """One round trip. The SDK may stop early, so closing finishes it too."""

    def __init__(self, face: Face, call: ModelCall, recording: Recording | None) -> None:
        self.meter = Meter(call.provider, "", b"", Attribution(""))
        self._face = face
        self._call = call
        self._recording = recording
        self._connection: connections.Connection | ServedConnection | None = None
        self._upstream: httpx2.Response | None = None
        self._read = self._read_to_end = False

    def __del__(self) -> None:
        self.meter.abandon()  # A stream that is dropped unread would keep its reservation.

    async def _reserve(self) -> None:
        face, take = self._face, self._call.take
        reserving = self.meter.reserve(face, partial(pause, face, take) if take else None)
        if face.blocking and asyncio._get_running_loop():
            # As in a notebook. The rules may have to be read, and Django refuses a query on this thread.
            with ThreadPoolExecutor(1) as beside:
                reserved = beside.submit(block, reserving)
                beside.submit(db.connections.close_all)
            return reserved.result()
        return await reserving

    def _outgoing(self) -> httpx2.Request:
        request, body = self._call.request, self.meter.body_to_send()
        if not self.meter.asked:
            return request
        headers = _without(request.headers, "content-length")
        return httpx2.Request(
            "POST", request.url, headers=headers, content=body, extensions=request.extensions
        )

    async def send(self) -> httpx2.Response:
        call, blocking, sent = self._call, self._face.blocking, False
        try:
            with self._finishing_on_error():
                call.start()
                if _is_metered(call):  # Only now, as a test's guard may have redirected it.
                    self.meter = Meter(
                        call.provider, call.request.url.path, call.request.content, Attribution.current()
                    )
                    await self._reserve()
                request = self._outgoing()
                connection = connections.borrow(request.url, None if blocking else asyncio.get_running_loop())
                self._connection = connection
                if call.take:
                    call.take.when_over(connection.hang_up)
                    await database.give_back(self._face)
                sent = True
                if blocking:
                    request.extensions["trace"] = connection.trace
                    upstream = connection.transport.handle_request(request)
                else:
                    request.extensions["trace"] = connection.atrace
                    upstream = await connection.transport.handle_async_request(request)
        except BaseException as error:
            # If it was this side that gave up, the provider has the prompt and may bill it.
            if sent and (isinstance(error, httpx2.ReadTimeout) or not isinstance(error, httpx2.HTTPError)):
                self.meter.abandon()
            try:
                await self.meter.settle(self._face)
            finally:
                await self._give_back()
            raise
        self._upstream = upstream
        call.status, call.headers = upstream.status_code, upstream.headers
        self.meter.begin(upstream.status_code, upstream.headers.get("content-type", ""))
        headers = upstream.headers
        if self.meter.asked or "content-encoding" in headers:  # It is decompressed here, once for all.
            headers = _without(headers, "content-encoding", "content-length")
        return httpx2.Response(
            upstream.status_code,
            headers=headers,
            stream=self,
            extensions=upstream.extensions,
            request=call.request,
        )

    @contextmanager
    def _finishing_on_error(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            self._call.finish(error)
            if self._upstream:
                self.meter.abandon()
            if self._call.take and isinstance(error, httpx2.TransportError):
                self._call.take.check()  # If the take is over, that is why the connection broke.
            raise

    def _first_read(self) -> bool:
        # After [DONE] the SDK iterates again, to drain the connection.
        first, self._read = not self._read, True
        return first

    def _pass(self, chunk: bytes) -> bytes:
        chunk = self.meter.feed(chunk)
        self._call.progress()
        if self._recording:
            self._recording.chunks.append(chunk)
        return chunk

    def _rest(self) -> bytes:
        rest = self.meter.rest()
        if self._recording:
            self._recording.chunks.append(rest)
        return rest

    def __iter__(self) -> Iterator[bytes]:
        if self._first_read() and self._upstream:
            self._chunks = self._upstream.iter_bytes()
        with self._finishing_on_error():
            for chunk in self._chunks:
                yield self._pass(chunk)
        self._read_to_end = True
        yield self._rest()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._first_read() and self._upstream:
            self._achunks = self._upstream.aiter_bytes()
        with self._finishing_on_error():
            async for chunk in self._achunks:
                yield self._pass(chunk)
        self._read_to_end = True
        yield self._rest()

    def close(self) -> None:
        block(self.aclose())

    async def aclose(self) -> None:
        upstream, self._upstream = self._upstream, None
        if upstream is None:
            return
        self._call.finish()
        if not self._read_to_end:  # This may be the garbage collector, which must not wait for Redis.
            self.meter.abandon()
        try:
            upstream.close() if self._face.blocking else await upstream.aclose()
        finally:
            await self._give_back()
        await self.meter.settle(self._face)  # Before the journal has it, so no replay goes uncounted.
        if self._recording and upstream.is_success:
            whole = self._read_to_end and not self._call.error
            await self._recording.finish(self._face, upstream, read_to_end=whole)

    async def _give_back(self) -> None:
        if connection := self._connection:
            if self._call.take:
                self._call.take.no_longer(connection.hang_up)
            if not connection.give_back():
                connection.transport.close() if self._face.blocking else await connection.transport.aclose()


class Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    def __init__(self, provider: str, *, retries: bool, journaled: bool) -> None:
        self._provider = provider
        self._retries = retries
        self._journaled = journaled

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        refuse_blocking_the_hub()
        return block(self._handle(BLOCKING, request))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._handle(AWAITING, request)

    async def _handle(self, face: Face, request: httpx2.Request) -> httpx2.Response:
        recording = Recording.of(self._provider, request) if self._journaled else None
        if recording and (replayed := await recording.replay(face)):
            return replayed
        succeeded = False
        try:
            response = await self._send(face, request, recording)
            succeeded = response.is_success
            return response
        finally:
            if recording and not succeeded:
                recording.give_up()

    async def _send(
        self, face: Face, request: httpx2.Request, recording: Recording | None
    ) -> httpx2.Response:
        provider, throttle = self._provider, Throttle(self._provider, request, self._retries)
        while True:
            exchange = _Exchange(face, call := ModelCall(provider, request), recording)
            response = await exchange.send()
            provider, meter = call.provider, exchange.meter
            throttled = response.status_code == 429
            if not throttled and not (meter.asked and response.is_client_error):
                return response
            if face.blocking:
                with closing(response):
                    response.read()
            else:
                async with aclosing(response):
                    await response.aread()
            if recording:
                recording.chunks.clear()
            if not (
                await throttle.wait_out(face, response) if throttled else meter.objected(response.content)
            ):
                return response

"""The transport under `fleet.openai()` and `fleet.async_openai()`. It sees every round trip."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager

import httpx2

from ..runtime import database
from ..space.faces import AWAITING, BLOCKING, Face, block, refuse_blocking_the_hub
from . import connections
from .calls import ModelCall
from .recording import Recording
from .throttling import Throttle


class _Exchange(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """One round trip. Its bytes pass untouched. The SDK may stop early, so closing finishes it too."""

    def __init__(self, face: Face, call: ModelCall, recording: Recording | None) -> None:
        self._face = face
        self._call = call
        self._recording = recording
        self._connection: connections.Connection | None = None
        self._upstream: httpx2.Response | None = None
        self._read = self._read_to_end = False

    async def send(self) -> httpx2.Response:
        call, request, blocking = self._call, self._call.request, self._face.blocking
        try:
            with self._finishing_on_error():
                call.start()
                connection = connections.borrow(request.url, None if blocking else asyncio.get_running_loop())
                self._connection = connection
                if call.take:
                    call.take.when_over(connection.hang_up)
                    await database.give_back(self._face)
                if blocking:
                    request.extensions["trace"] = connection.trace
                    upstream = connection.transport.handle_request(request)
                else:
                    request.extensions["trace"] = connection.atrace
                    upstream = await connection.transport.handle_async_request(request)
        except BaseException:
            await self._give_back()
            raise
        self._upstream = upstream
        call.status, call.headers = upstream.status_code, upstream.headers
        return httpx2.Response(
            upstream.status_code,
            headers=upstream.headers,
            stream=self,
            extensions=upstream.extensions,
            request=request,
        )

    @contextmanager
    def _finishing_on_error(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            self._call.finish(error)
            if self._call.take and isinstance(error, httpx2.TransportError):
                self._call.take.check()  # If the take is over, that is why the connection broke.
            raise

    def _first_read(self) -> bool:
        # After [DONE] the SDK iterates again, to drain the connection.
        first, self._read = not self._read, True
        return first

    def _pass(self, chunk: bytes) -> bytes:
        self._call.progress()
        if self._recording:
            self._recording.chunks.append(chunk)
        return chunk

    def __iter__(self) -> Iterator[bytes]:
        if self._first_read() and self._upstream:
            self._chunks = self._upstream.iter_raw()
        with self._finishing_on_error():
            for chunk in self._chunks:
                yield self._pass(chunk)
        self._read_to_end = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._first_read() and self._upstream:
            self._achunks = self._upstream.aiter_raw()
        with self._finishing_on_error():
            async for chunk in self._achunks:
                yield self._pass(chunk)
        self._read_to_end = True

    def close(self) -> None:
        block(self.aclose())

    async def aclose(self) -> None:
        upstream, self._upstream = self._upstream, None
        if upstream is None:
            return
        self._call.finish()
        try:
            upstream.close() if self._face.blocking else await upstream.aclose()
        finally:
            await self._give_back()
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
        throttle = Throttle(self._provider, request, self._retries)
        while True:
            response = await _Exchange(face, ModelCall(self._provider, request), recording).send()
            if response.status_code != 429:
                return response
            if face.blocking:
                with closing(response):
                    response.read()
            else:
                async with aclosing(response):
                    await response.aread()
            if recording:
                recording.chunks.clear()
            if not await throttle.wait_out(face, response):
                return response

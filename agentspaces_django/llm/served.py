"""Stands where a connection to a provider would, and has the fleet serve the request."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx2

from ..serving.calls import Call, HungUp
from ..serving.offers import listing
from ..serving.wire import Piece, Refusal, for_provider, read_request
from ..space.faces import AWAITING, BLOCKING, Face, block

FLEET_HOST = "fleet.invalid"
BASE_URL = f"http://{FLEET_HOST}/v1"


@contextmanager
def _as_transport_errors(request: httpx2.Request) -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise httpx2.ReadTimeout(str(error), request=request) from None
    except HungUp:
        raise httpx2.ReadError("The call was cancelled.", request=request) from None


class _Stream(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, call: Call, request: httpx2.Request, first: Piece) -> None:
        self._call, self._request, self._piece = call, request, first

    async def _advance(self) -> bool:
        if self._piece.last:
            return False
        with _as_transport_errors(self._request):
            self._piece = await self._call.next()
        self._piece.raise_for_budget()
        return True

    def __iter__(self) -> Iterator[bytes]:
        yield self._piece.data
        while block(self._advance()):
            yield self._piece.data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._piece.data
        while await self._advance():
            yield self._piece.data

    def close(self) -> None:
        self._call.close()

    async def aclose(self) -> None:
        self._call.close()

    def __del__(self) -> None:
        self._call.close()


class ServedConnection:
    """It is its own transport, and serves one request."""

    def __init__(self) -> None:
        self.transport: Any = self
        self._call: Call | None = None
        self._hung_up = False

    def trace(self, event: str, info: dict[str, Any]) -> None:
        pass

    async def atrace(self, event: str, info: dict[str, Any]) -> None:
        pass

    def hang_up(self) -> None:
        self._hung_up = True
        if self._call:
            self._call.hang_up()

    def give_back(self) -> bool:
        return True

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return block(self._handle(BLOCKING, request))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._handle(AWAITING, request)

    async def _handle(self, face: Face, request: httpx2.Request) -> httpx2.Response:
        try:
            piece = await self._first(face, request)
        except Refusal as refusal:
            piece = refusal.piece()
        piece.raise_for_budget()
        stream = _Stream(self._call, request, piece) if self._call else httpx2.ByteStream(piece.data)
        return httpx2.Response(piece.status, headers=piece.headers, stream=stream)

    async def _first(self, face: Face, request: httpx2.Request) -> Piece:
        path = request.url.path.removeprefix("/v1")
        if request.method == "GET" and path.split("/")[1] == "models":
            return await listing(face, path, None)
        body = request.content if isinstance(request.stream, httpx2.ByteStream) else b""
        asked, _ = read_request(request.method, path, body)
        asked.headers, asked.query = for_provider(request.headers.items()), request.url.query.decode()
        self._call = Call(face, asked, request.extensions.get("timeout", {}).get("read"))
        with _as_transport_errors(request):
            if self._hung_up:
                raise HungUp
            return await self._call.next()

"""The endpoint as a Django view, for a site that runs under WSGI or does not wrap its ASGI application."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.contrib.auth.decorators import login_not_required
from django.core.handlers.asgi import ASGIRequest
from django.db import connections, transaction
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.csrf import csrf_exempt

from ...conf import settings
from ...serving.wire import Piece
from ...space.faces import BLOCKING, block
from ..api.states import release_connections
from .endpoint import HEADERS, STREAM_HEADERS, Exchange


class _Stream:
    """Django closes it when the response ends, even if it was never read."""

    def __init__(self, exchange: Exchange, first: Piece) -> None:
        self._exchange, self._first = exchange, first

    def close(self) -> None:
        self._exchange.hang_up()

    def _more(self) -> Piece:
        try:
            return block(self._exchange.more())
        finally:
            release_connections()


class _BlockingStream(_Stream):
    def __iter__(self) -> Iterator[bytes]:
        yield (piece := self._first).data
        while not piece.last:
            yield (piece := self._more()).data


class _AwaitedStream(_Stream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            yield (piece := self._first).data
            while not piece.last:
                yield (piece := await sync_to_async(self._more)()).data
        finally:
            self.close()


@csrf_exempt
@login_not_required
def serve(request: HttpRequest, path: str) -> HttpResponseBase:
    exchange = Exchange(BLOCKING, request.method or "", f"/{path}", request.headers)
    if not (piece := block(exchange.admit())):
        release_connections()
        piece = block(exchange.begin(request.read(settings().model_client.max_body + 1)))
    if not piece.streamed:
        return HttpResponse(piece.data, status=piece.status, headers=piece.headers | HEADERS)
    stream = (_AwaitedStream if isinstance(request, ASGIRequest) else _BlockingStream)(exchange, piece)
    # GZipMiddleware, which buffers, leaves an encoded response alone.
    headers = piece.headers | HEADERS | STREAM_HEADERS | {"content-encoding": "identity"}
    return StreamingHttpResponse(stream, headers=headers)


for alias in connections:  # Under ATOMIC_REQUESTS, a model call would hold a transaction open.
    transaction.non_atomic_requests(alias)(serve)

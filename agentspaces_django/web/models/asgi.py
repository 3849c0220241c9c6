"""The endpoint as a bare ASGI application. It takes no cookie, so it needs none of Django's middleware."""

import asyncio
from typing import Any

from ...serving.wire import Piece, Refusal, check_size
from ...space.faces import AWAITING
from ..access import headers_of
from ..api.bodies import declared
from .endpoint import HEADERS, STREAM_HEADERS, Exchange

PREFIX = "/agentspaces/v1"


async def _body(receive: Any, length: int) -> bytes | None:
    """None if the client has gone."""
    check_size(length)
    parts, size = [], 0
    while (message := await receive())["type"] == "http.request":
        parts.append(message.get("body", b""))
        check_size(size := size + len(parts[-1]))
        if not message.get("more_body"):
            return b"".join(parts)
    return None


async def _notice_leaving(receive: Any, exchange: Exchange) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    exchange.hang_up()


async def _reply(send: Any, piece: Piece, exchange: Exchange) -> None:
    own = STREAM_HEADERS if piece.streamed else {"content-length": str(len(piece.data))}
    headers = [(name.encode(), value.encode()) for name, value in (piece.headers | HEADERS | own).items()]
    await send({"type": "http.response.start", "status": piece.status, "headers": headers})
    while True:
        await send({"type": "http.response.body", "body": piece.data, "more_body": not piece.last})
        if piece.last:
            return
        piece = await exchange.more()


async def application(scope: Any, receive: Any, send: Any) -> None:
    path = scope["path"].removeprefix(scope.get("root_path", "")).removeprefix(PREFIX)
    headers = headers_of(scope["headers"])
    exchange = Exchange(AWAITING, scope["method"], path, headers)
    if refused := await exchange.admit():
        return await _reply(send, refused, exchange)
    try:
        body = await _body(receive, declared(headers.get("content-length")))
    except Refusal as refusal:
        return await _reply(send, refusal.piece(), exchange)
    if body is not None:
        watching = asyncio.create_task(_notice_leaving(receive, exchange))
        try:
            await _reply(send, await exchange.begin(body), exchange)
        finally:
            watching.cancel()
            exchange.hang_up()
    return None

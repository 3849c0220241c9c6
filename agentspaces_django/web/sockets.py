"""What the fleet's WebSockets have in common."""

import asyncio
from typing import Any

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer

from . import access

NORMAL, BAD_REQUEST, FORBIDDEN, NOT_FOUND, SERVER_ERROR, UNAVAILABLE = 1000, 4400, 4403, 4404, 4500, 4503


class Socket(AsyncWebsocketConsumer):
    """`_serving` is cancelled when the connection ends, however it does."""

    channel_layer_alias = "agentspaces uses no channel layer"

    _serving: asyncio.Task[None] | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            if self._serving:
                self._serving.cancel()

    def trusted_headers(self) -> dict[str, str]:
        """Empty if the origin is not trusted, so that its cookies authenticate no one."""
        headers = access.headers_of(self.scope["headers"])
        return headers if access.origin_is_trusted(headers, secure=self.scope.get("scheme") == "wss") else {}


async def ask(function: Any, *args: Any) -> Any:
    """Calls a function that may use the ORM."""
    return await database_sync_to_async(function, thread_sensitive=False)(*args)

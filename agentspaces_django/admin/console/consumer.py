"""The console's WebSocket. It redraws a page's fragments, so it needs no channel layer.

The browser sends one message, `{"ticket": ..., "watch": [{"name": ..., "params": {...}}, ...]}`. Each frame
that it gets back maps positions in that list to HTML, for the fragments that have changed.
"""

import asyncio
import json
import logging
import time
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from ...web import access
from ...web.sockets import BAD_REQUEST, FORBIDDEN, SERVER_ERROR, Socket, ask
from .. import built_in  # noqa: F401
from ..pages import can, honours
from .live import fragments

logger = logging.getLogger(__name__)

INTERVAL = 1.0
# How often a socket asks whether its user has logged out or lost a permission.
ACCESS_INTERVAL = 3.0
REQUEST_TIMEOUT = 10.0
LONGEST_REQUEST = 16_384
MOST_FRAGMENTS = 50


class Watched(BaseModel):
    name: str
    params: Annotated[dict[str, str], Field(max_length=20)] = {}


class Request(BaseModel):
    ticket: str
    watch: Annotated[list[Watched], Field(min_length=1, max_length=MOST_FRAGMENTS)]


class ConsoleConsumer(Socket):
    async def connect(self) -> None:
        self._request: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        # A bearer token is for the API. It does not open the admin, so it does not open this.
        self._cookies = {"cookie": self.trusted_headers().get("cookie", "")}
        if not await ask(self._viewer):
            await self.close(FORBIDDEN)
            return
        await self.accept()
        self._serving = asyncio.create_task(self._serve())

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if not self._request.done():
            self._request.set_result(text_data or "")

    def _viewer(self, request: Request | None = None) -> Any | None:
        user = access.authenticate(self._cookies)
        if not (user and can(user, "view_fleet")):
            return None
        if request and not (
            honours(request.ticket, user) and all(fragments[each.name].admits(user) for each in request.watch)
        ):
            return None
        return user

    async def _serve(self) -> None:
        try:
            if request := await self._read_request():
                await self._stream(request)
                code, reason = FORBIDDEN, "You do not have access to this page."
            else:
                code, reason = BAD_REQUEST, f"Send a ticket and 1 to {MOST_FRAGMENTS} fragments that exist."
        except OSError:
            return  # The client has gone.
        except Exception:
            logger.exception("Could not update a console page")
            code, reason = SERVER_ERROR, "The page could not be updated."
        with suppress(OSError):
            await self.close(code, reason)

    async def _read_request(self) -> Request | None:
        with suppress(TimeoutError, ValidationError):
            text = await asyncio.wait_for(self._request, REQUEST_TIMEOUT)
            if len(text) <= LONGEST_REQUEST:
                request = Request.model_validate_json(text)
                return request if all(each.name in fragments for each in request.watch) else None
        return None

    async def _stream(self, request: Request) -> None:
        """Returns when the user has no access."""
        shown: dict[int, str] = {}
        while user := await ask(self._viewer, request):
            until = time.monotonic() + ACCESS_INTERVAL
            while time.monotonic() < until:
                drawn = await ask(_draw, user, request.watch)
                # An empty frame tells the page that it is still live.
                await self.send(json.dumps({at: html for at, html in drawn.items() if shown.get(at) != html}))
                shown = drawn
                await asyncio.sleep(INTERVAL)


def _draw(user: Any, watch: list[Watched]) -> dict[int, str]:
    return {at: fragments[each.name].html(user, each.params) for at, each in enumerate(watch)}

"""JSON in and out, and the limit on a request's size."""

import codecs
from collections.abc import Awaitable, Callable
from typing import Any

from django.http import HttpRequest
from pydantic_core import from_json, to_json
from rest_framework.exceptions import ParseError, UnsupportedMediaType
from rest_framework.renderers import BaseRenderer

from ...conf import settings
from .errors import TooLarge

JSON = "application/json"
PREFIX = "/agentspaces/api/"

Application = Callable[[Any, Any, Any], Awaitable[None]]


def encode(data: Any) -> bytes:
    # ASCII, as some clients would end a line of an event stream at U+2028.
    return to_json(data, inf_nan_mode="strings", ensure_ascii=True)


class Renderer(BaseRenderer):
    """DRF's own raises on a result that holds NaN, or sends what is not JSON, as the project chooses."""

    media_type = JSON
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None) -> bytes:
        return encode(data)


def declared(length: str | bytes | None) -> int:
    try:
        return int(length or 0)
    except ValueError:
        return 0


def check_size(size: int) -> None:
    if size > (limit := settings().api.max_body):
        raise TooLarge(f"The body is over the limit of {limit} bytes.")


def check_declared_size(request: HttpRequest) -> None:
    check_size(declared(request.META.get("CONTENT_LENGTH")))


def read_object(request: HttpRequest) -> dict[str, Any]:
    """DRF's `request.data` would take a chunked body for an empty one, and apply Django's limit on size."""
    if request.content_type != JSON:
        raise UnsupportedMediaType("", f"Send the body as {JSON}.")
    body = request.read(settings().api.max_body + 1)
    check_size(len(body))
    try:
        data = from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        raise ParseError(f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(data, dict):
        raise ParseError("The body must be a JSON object.")
    return data


def capped(application: Application) -> Application:
    """Under ASGI, Django stores a whole body before any view runs. This ends it once it is too large."""

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        if not scope["path"].removeprefix(scope.get("root_path", "")).startswith(PREFIX):
            return await application(scope, receive, send)
        room, cut = settings().api.max_body, False
        hopeless = declared(dict(scope["headers"]).get(b"content-length")) > room

        async def receive_some() -> Any:
            nonlocal room, cut
            if hopeless and not cut:
                cut = True
                return {"type": "http.request"}
            message = await receive()
            while cut and message["type"] == "http.request":  # Django now expects only a disconnect.
                message = await receive()
            room -= len(message.get("body", b""))
            cut = room < 0
            return {**message, "more_body": False} if cut else message

        return await application(scope, receive_some, send)

    return serve

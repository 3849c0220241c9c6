"""Admits an HTTP request. Django's middleware never sees these, so its checks are made here."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from types import SimpleNamespace
from typing import Any

from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from rest_framework.exceptions import (
    AuthenticationFailed,
    MethodNotAllowed,
    ParseError,
    PermissionDenied,
    Throttled,
)

from ...conf import settings
from .. import access
from ..api import bodies
from ..api.callers import Rate
from .threads import off_loop

METHODS = ("GET", "POST")

_streams: Counter[str] = Counter()


async def holder(headers: Mapping[str, str]) -> Any:
    if (user := await access.token_holder(headers)) is None:
        raise AuthenticationFailed(
            "Send `Authorization: Bearer TOKEN`, with a current token from `manage.py fleet token USER`."
        )
    return user


async def admit(scope: Any, headers: Mapping[str, str]) -> str:
    """The owner of whatever the request starts."""
    request = ASGIRequest(scope, BytesIO())
    try:
        request.get_host()
    except DisallowedHost:
        raise ParseError("The Host header is not in ALLOWED_HOSTS.") from None
    if not access.origin_is_trusted(headers, request.is_secure()):
        raise PermissionDenied("The Origin header is neither this host nor in CSRF_TRUSTED_ORIGINS.")
    user = await holder(headers)
    if scope["method"] not in METHODS:
        raise MethodNotAllowed(scope["method"])
    bodies.check_declared_size(request)
    rate = Rate()
    if not await off_loop(rate.allow_request, SimpleNamespace(user=user), None):
        raise Throttled(rate.wait())
    return str(user.pk)


async def read_body(receive: Any) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ParseError("The body was cut short.")
        body += message.get("body", b"")
        bodies.check_size(len(body))
        if not message.get("more_body"):
            return bytes(body)


@contextmanager
def standing_stream(owner: str) -> Iterator[None]:
    if _streams[owner] >= (limit := settings().mcp.max_streams):
        raise Throttled(detail=f"This user already has {limit} streams open, which is the limit.")
    _streams[owner] += 1
    try:
        yield
    finally:
        _streams[owner] -= 1
        if not _streams[owner]:
            del _streams[owner]

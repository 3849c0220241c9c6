"""The response to one HTTP request, which the SDK writes and the endpoint may have to begin or end."""

from typing import Any

from rest_framework.exceptions import APIException

from ..api import bodies, streams
from . import errors, gate

_START, _BODY = "http.response.start", "http.response.body"


def _raw(headers: dict[str, Any]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), str(value).encode()) for name, value in headers.items()]


class Reply:
    def __init__(self, send: Any) -> None:
        self._send = send
        self._started = self._as_stream = False
        self.ended = False
        self.headers: dict[str, str] = {}

    async def send(self, message: Any) -> None:
        if message["type"] == _BODY:
            self.ended = not message.get("more_body")
            if self._as_stream:
                message = {**message, "body": b"event: message\ndata: %s\n\n" % message["body"]}
            await self._send(message)
        elif not self._started:
            self._started = True
            await self._send({**message, "headers": [*message.get("headers", ()), *_raw(self.headers)]})

    async def keep_alive(self) -> None:
        """Turns a JSON reply that has not begun into an event stream, which a proxy will not time out."""
        if not self._started:
            self._as_stream = True
            headers = {"Content-Type": streams.MEDIA_TYPE, **streams.HEADERS}
            await self.send({"type": _START, "status": 200, "headers": _raw(headers)})
        if self._as_stream and not self.ended:
            await self._send({"type": _BODY, "body": streams.KEEP_ALIVE, "more_body": True})

    async def finish(self, refusal: APIException | None) -> None:
        if refusal and not self._started:
            await self._refuse(refusal)
        elif self._started and not self.ended:
            await self._send({"type": _BODY})

    async def _refuse(self, error: APIException) -> None:
        status = error.status_code
        body = bodies.encode(errors.body_of(errors.message_of(error), status))
        headers = {"Content-Type": bodies.JSON, "Content-Length": len(body), "Cache-Control": "no-store"}
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        if status == 405:
            headers["Allow"] = ", ".join(gate.METHODS)
        if wait := getattr(error, "wait", None):
            headers["Retry-After"] = wait
        await self._send({"type": _START, "status": status, "headers": _raw(headers)})
        await self._send({"type": _BODY, "body": body})

"""Journals the replies that the raw OpenAI client gets, and answers from the journal on a later attempt."""

import json
import re
import zlib
from contextlib import suppress
from typing import Self

import httpx2

from ..journal.values import Unstorable, pack
from ..runtime import steps
from ..runtime.take import Take, running
from ..space.faces import Face
from .calls import is_json

# Frameworks fill these with ids of the run. They do not bear on the reply.
_INCIDENTAL = ("prompt_cache_key", "metadata")

# A model's own text cannot match these, as its quotes are escaped.
_ENDING = re.compile(
    rb'"finish_reason": ?"(?!error"|")'
    rb'|"type": ?"(?:response\.(?:completed|incomplete)|image_generation\.completed|speech\.audio\.done)"'
)
_ERROR = re.compile(rb'"error": ?(?:\{\s*"|"[^"])')


def _essence(body: bytes) -> bytes:
    if any(b'"%s":' % name.encode() in body for name in _INCIDENTAL):
        with suppress(ValueError, AttributeError):
            kept = {name: value for name, value in json.loads(body).items() if name not in _INCIDENTAL}
            return json.dumps(kept).encode()
    return body


def _is_whole_stream(body: bytes) -> bool:
    """Whether it holds all of the event that ends a reply. The end of the bytes proves nothing."""
    ending = _ENDING.search(body, max(len(body) - 1024, 0)) or _ENDING.search(body)
    if not ending:
        return False
    rest = body[body.rfind(b"\n", 0, ending.start()) + 1 :]
    return b"\n" in rest and not _ERROR.search(rest)


class Recording:
    """One request of a handler."""

    def __init__(self, take: Take, provider: str, request: httpx2.Request) -> None:
        self._take = take
        self._request = request
        self._place = take.journal.place("request", provider, request.url.raw_path, _essence(request.content))
        self.chunks: list[bytes] = []
        take.journal.moved_on()

    @classmethod
    def of(cls, provider: str, request: httpx2.Request) -> Self | None:
        """Reads are not journaled, as they may be polls. Nor are uploads."""
        take = running.get()
        if take and take.journal.enabled and request.method == "POST" and is_json(request):
            return cls(take, provider, request)
        return None

    async def replay(self, face: Face) -> httpx2.Response | None:
        found = await self._take.journal.recall(face, self._place.key, "a model's reply")
        if not found:
            return None
        self._take.journal.replied(self._place.key)
        self._take.lease.touch()
        self._take.trace("model", self._request.url.path, replayed=True)
        headers, body = found
        return httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(zlib.decompress(body)))

    def give_up(self) -> None:
        self._take.journal.moved_on()  # No other call's reply is at fault.
        self._place.give_back()

    async def finish(self, face: Face, upstream: httpx2.Response, *, read_to_end: bool) -> None:
        """Records the reply, if all of it came."""
        headers = {name: upstream.headers.get(name, "") for name in ("content-type", "x-request-id")}
        body = b"".join(self.chunks)
        streamed = headers["content-type"].startswith("text/event-stream")
        whole = _is_whole_stream(body) if streamed else read_to_end
        try:
            packed = whole and pack([headers, zlib.compress(body, 1)])
        except Unstorable:  # It is too large. The handler can still use it.
            packed = False
        if not packed:
            self.give_up()
            return
        self._take.journal.replied(self._place.key)
        await steps.record(face, self._take, "model", self._request.url.path, {self._place.key: packed})

"""A task's events as server-sent events, under ASGI and WSGI."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, closing, suppress
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse
from rest_framework.exceptions import APIException, PermissionDenied

from ...exceptions import TaskTimeout
from ...space.envelope import Header
from ...space.faces import AWAITING, BLOCKING, Alarm, block_each
from ...tasks.following import follow
from .. import access
from . import errors
from .bodies import encode
from .states import release_connections

logger = logging.getLogger(__name__)

T = TypeVar("T")

# This often, a stream checks its user's access and sends a keep-alive.
INTERVAL = 10.0

MEDIA_TYPE = "text/event-stream"
KEEP_ALIVE = b": keep-alive\n\n"
READ_AHEAD = 64

HEADERS = {
    "Cache-Control": "private, no-store, no-transform",
    "Content-Encoding": "identity",  # GZipMiddleware, which buffers, leaves an encoded response alone.
    "X-Accel-Buffering": "no",
}


class _Unconnected:
    """The awaiting face, but it keeps no database connection between queries."""

    blocking = False

    def alarm(self) -> Alarm:
        return AWAITING.alarm()

    async def sleep(self, duration: float) -> None:
        await AWAITING.sleep(duration)

    async def sync(self, function: Callable[..., T], *args: Any) -> T:
        def call() -> T:
            try:
                return function(*args)
            finally:
                release_connections()

        return await sync_to_async(call, thread_sensitive=False)()


_FACE = _Unconnected()


class Stream:
    def __init__(self, request: HttpRequest, user: Any, task: Header, after: int, children: bool) -> None:
        self._asgi = isinstance(request, ASGIRequest)
        self._headers = {name.lower(): value for name, value in request.headers.items()}
        self._user, self._task, self._after, self._children = user, task, after, children

    def is_spent(self) -> bool:
        """Whether the caller has had the last event."""

        async def visible(task: Header) -> bool:
            return access.admits(self._user, task, "watch")

        if not self._after:
            return False
        events = follow(
            BLOCKING, self._task.id, self._after, children=self._children, timeout=0, visible=visible
        )
        with closing(block_each(events)) as found, suppress(TaskTimeout):  # type: ignore[type-var]
            return next(found, None) is None
        return False

    def response(self) -> StreamingHttpResponse:
        # Django would read the other kind of iterator to its end before it sent anything.
        chunks = self._for_asgi() if self._asgi else self._for_wsgi()
        return StreamingHttpResponse(chunks, content_type=MEDIA_TYPE, headers=HEADERS)

    async def _for_asgi(self) -> AsyncGenerator[bytes, None]:
        await sync_to_async(release_connections)()
        async with aclosing(self._chunks()) as chunks:
            async for chunk in chunks:
                yield chunk

    def _for_wsgi(self) -> Iterator[bytes]:
        async def following() -> bytes | None:
            return await anext(chunks, None)

        release_connections()
        chunks = self._chunks()
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            while chunk := runner.run(following()):
                yield chunk

    async def _chunks(self) -> AsyncGenerator[bytes, None]:
        frames: asyncio.Queue[bytes] = asyncio.Queue(READ_AHEAD)
        reading = asyncio.create_task(self._read(frames))
        try:
            due = time.monotonic() + INTERVAL
            yield KEEP_ALIVE  # A WSGI server sends the headers only with the first bytes.
            while True:
                if (left := due - time.monotonic()) <= 0:
                    await _FACE.sync(self._check_access)
                    due = time.monotonic() + INTERVAL
                    yield KEEP_ALIVE
                    continue
                try:
                    async with asyncio.timeout(left):
                        ready = [await frames.get()]
                except TimeoutError:
                    continue
                ready += [frames.get_nowait() for _ in range(frames.qsize())]
                if chunk := b"".join(ready):
                    yield chunk
                if not ready[-1]:
                    return
        except Exception as error:
            yield self._failure(error)
        finally:
            reading.cancel()

    async def _read(self, frames: asyncio.Queue[bytes]) -> None:
        """Ends with an empty frame."""

        async def visible(task: Header) -> bool:
            return await _FACE.sync(access.admits, self._user, task, "watch")

        try:
            events = follow(_FACE, self._task.id, self._after, children=self._children, visible=visible)
            async with aclosing(events):
                async for event in events:
                    await frames.put(b"id: %s\ndata: %s\n\n" % (event.cursor.encode(), encode(event)))
        except Exception as error:
            await frames.put(self._failure(error))
        await frames.put(b"")

    def _check_access(self) -> None:
        user = access.authenticate(self._headers)
        if not user or not access.admits(user, self._task, "watch"):
            raise PermissionDenied("You no longer have access to this task.")
        self._user = user  # Children are judged by the user's rights as they are now.

    def _failure(self, error: Exception) -> bytes:
        if (told := errors.public(error)) is None:
            logger.error("Could not stream task %s", self._task.id, exc_info=error)
        return b"event: error\ndata: %s\n\n" % encode(errors.body_of(told or APIException()))

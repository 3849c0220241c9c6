"""The one event loop that the fleet runs in each process, on a thread of its own.

It owns the async Redis connections and the listener, so callers' loops may come and go. In a worker it
also runs the `async def` handlers.
"""

import asyncio
import contextvars
import logging
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Hub:
    def __init__(self) -> None:
        import uvloop

        self.loop = uvloop.new_event_loop()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._thread = threading.Thread(target=self.loop.run_forever, name="agentspaces-hub", daemon=True)
        self._thread.start()

    def is_current(self) -> bool:
        return threading.get_ident() == self._thread.ident

    def soon(self, callback: Callable[..., object], *args: Any) -> None:
        """Calls `callback` on the hub, outside the caller's context. Safe from any thread."""
        schedule = self.loop.call_soon if self.is_current() else self.loop.call_soon_threadsafe
        schedule(callback, *args, context=contextvars.Context())

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task, in an empty context, that nothing awaits. Call it on the hub."""
        task = self.loop.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits `work` on the hub from any loop."""
        if self.is_current():
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            logger.error("A background task failed", exc_info=task.exception())


_hub: Hub | None = None
_lock = threading.Lock()

# What a forked child inherits is kept and never touched: finalising it would act on the parent's sockets.
inherited: list[object] = []


def hub() -> Hub:
    """This process's hub, started on first use."""
    global _hub
    if _hub is None:
        with _lock:
            _hub = _hub or Hub()
    return _hub


def on_hub() -> bool:
    return _hub is not None and _hub.is_current()


def _after_fork() -> None:
    global _hub, _lock
    inherited.append(_hub)
    _hub, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=_after_fork)

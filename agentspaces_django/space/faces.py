"""The two ways to wait.

Logic is written once, as coroutines that wait only through a face. Under `AWAITING` they are ordinary
coroutines. Under `BLOCKING` every wait blocks the thread, so they never suspend and `block` runs them to
the end with no event loop.
"""

import asyncio
import os
import queue
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from asgiref.sync import SyncToAsync, sync_to_async

from ..exceptions import FleetError
from .hub import on_hub

T = TypeVar("T")

LONGEST_WAIT = 3600.0


class Alarm(Protocol):
    """Wakes one waiter. It may be set from any thread, and before the wait begins."""

    def set(self, note: object = None) -> None: ...

    async def wait(self, timeout: float) -> bool:
        """Whether it was set within `timeout`. It is then unset."""


class Face(Protocol):
    blocking: bool

    def alarm(self) -> Alarm: ...

    async def sleep(self, duration: float) -> None: ...

    async def sync(self, function: Callable[..., T], *args: Any) -> T:
        """Calls a function that blocks, such as one that uses the ORM."""


def refuse_blocking_the_hub() -> None:
    if on_hub():
        raise FleetError(
            "A blocking call was made inside an async def handler, where it would stop every other handler. "
            "Await its async twin (acall, achat, aresult, ...), or make the handler a plain def."
        )


class _ThreadAlarm:
    def __init__(self) -> None:
        self._signals: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self, note: object = None) -> None:
        if self._signals.empty():
            self._signals.put(None)

    async def wait(self, timeout: float) -> bool:
        refuse_blocking_the_hub()
        try:
            self._signals.get(timeout=min(max(timeout, 0), LONGEST_WAIT))
        except queue.Empty:
            return False
        return True


class _LoopAlarm:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._set = False
        self._waiter: asyncio.Future[None] | None = None

    def set(self, note: object = None) -> None:
        if not self._set:
            self._set = True
            if waiter := self._waiter:
                resolve(waiter, None)

    async def wait(self, timeout: float) -> bool:
        # The waiter is published before the flag is read, so a set() from another thread is never missed.
        waiter = self._waiter = self._loop.create_future()
        if not self._set:
            timer = self._loop.call_later(min(timeout, LONGEST_WAIT), _settle, waiter, None)
            try:
                await waiter
            finally:
                timer.cancel()
        self._waiter = None
        if not self._set:
            return False
        self._set = False
        return True


def _settle(future: asyncio.Future[Any], outcome: object) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


def resolve(future: asyncio.Future[Any], outcome: object) -> None:
    """Gives a future its result, or its exception, from any thread."""
    loop = future.get_loop()
    if asyncio._get_running_loop() is loop:
        _settle(future, outcome)
    else:
        with suppress(RuntimeError):  # The waiter's loop has closed.
            loop.call_soon_threadsafe(_settle, future, outcome)


class _Blocking:
    blocking = True

    def alarm(self) -> Alarm:
        return _ThreadAlarm()

    async def sleep(self, duration: float) -> None:
        time.sleep(duration)

    async def sync(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)


class _Awaiting:
    blocking = False

    def alarm(self) -> Alarm:
        return _LoopAlarm()

    async def sleep(self, duration: float) -> None:
        await asyncio.sleep(duration)

    async def sync(self, function: Callable[..., T], *args: Any) -> T:
        return await sync_to_async(function)(*args)


def _after_fork() -> None:
    """The executor behind `sync` still counts on a thread that only the parent has, and would run nothing."""
    SyncToAsync.single_thread_executor = ThreadPoolExecutor(max_workers=1)


os.register_at_fork(after_in_child=_after_fork)

BLOCKING: Face = _Blocking()
AWAITING: Face = _Awaiting()


def block(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits only through `BLOCKING`."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise RuntimeError(f"{work!r} suspended under the blocking face")


def block_each(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """Iterates an async generator that waits only through `BLOCKING`."""
    try:
        while True:
            yield block(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        block(items.aclose())

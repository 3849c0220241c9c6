"""How many of a lane's handlers run at once in this process. Everything here happens on the hub."""

import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

# A process that is out of touch keeps its takes for longer than this, so a shorter wait needs no check.
LONG_WAIT = 1.0

# Given a take and a function, calls that once this process knows whether it still holds the take.
Confirm = Callable[[Any, Callable[[], None]], None]


class Slots:
    """A handler that waits on another task lends its slot out, and gets one back ahead of new work."""

    def __init__(self, size: int, on_free: Callable[[], None], confirm: Confirm | None = None) -> None:
        self._size = size
        self._on_free = on_free
        self._confirm = confirm
        self._reserved = 0
        self._running: set[object] = set()
        self._waits: dict[object, int] = {}
        self._waiting_since: dict[object, float] = {}
        self._resuming: OrderedDict[object, Callable[[], None]] = OrderedDict()

    @property
    def free(self) -> int:
        return self._size - len(self._running) - self._reserved

    @property
    def waiting(self) -> int:
        return len(self._waits)

    def reserve(self, count: int) -> None:
        """Sets `count` slots aside for a claim that is under way, in place of any set aside before."""
        self._reserved = count
        self._share()

    def enter(self, take: object, *, follows: bool = False) -> None:
        """It has a reserved slot, or else that of the take ahead of it in a run."""
        self._reserved -= not follows
        self._running.add(take)

    def leave(self, take: object) -> None:
        self._running.discard(take)
        self._waits.pop(take, None)
        self._waiting_since.pop(take, None)
        self._wake(take)
        self._share()

    def pause(self, take: object) -> None:
        if take in self._running or take in self._waits or take in self._resuming:
            self._running.discard(take)
            self._waits[take] = self._waits.get(take, 0) + 1
            self._waiting_since.setdefault(take, time.monotonic())
            self._wake(take)
            self._share()

    def resume(self, take: object, proceed: Callable[[], None]) -> None:
        if self._waits.get(take) == 1:
            del self._waits[take]
            # News of a child's end can overtake news that the take was lost meanwhile. The handler would
            # then start a step that its successor has already done.
            if time.monotonic() - self._waiting_since.pop(take) >= LONG_WAIT and self._confirm:
                proceed = partial(self._confirm, take, proceed)
            self._resuming[take] = proceed
            self._share()
            return
        if take in self._waits:
            self._waits[take] -= 1
        proceed()

    def _wake(self, take: object) -> None:
        if proceed := self._resuming.pop(take, None):
            proceed()

    def _share(self) -> None:
        while self._resuming and self.free > 0:
            take = next(iter(self._resuming))
            self._running.add(take)
            self._wake(take)
        if self.free > 0:
            self._on_free()

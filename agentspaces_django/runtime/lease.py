"""Keeps a take's lease alive while its handler shows signs of progress."""

import asyncio
import time
from collections.abc import Callable

from ..conf import settings
from ..space.hub import hub


class Hold:
    """Something in flight, which renews the lease until it ends or has been silent for `timeout`."""

    def __init__(self, lease: "Lease", timeout: float) -> None:
        self._lease = lease
        self._timeout = timeout
        self.progress()
        lease.holds.add(self)

    def progress(self) -> None:
        self.until = time.monotonic() + self._timeout
        self._lease.touch()

    def end(self) -> None:
        self._lease.holds.discard(self)
        self._lease.touch()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.end()


class Lease:
    """Progress costs no round trip: it is noted, and Redis hears of it a few times per lease."""

    def __init__(self, duration: float, claimed_at: float, extend: Callable[[float], None]) -> None:
        self.duration = duration
        self.holds: set[Hold] = set()
        self._extend = extend
        self._counted_from = self._active_at = claimed_at
        self._scheduled = False
        self._timer: asyncio.TimerHandle | None = None

    def touch(self) -> None:
        """Makes the lease count from now. Safe from any thread."""
        self._active_at = time.monotonic()
        if not self._scheduled:
            self._scheduled = True
            hub().soon(self._schedule)

    def stop(self) -> None:
        self._scheduled, self._extend = True, _nothing
        if self._timer:
            self._timer.cancel()

    def _schedule(self) -> None:
        if self._extend is not _nothing:
            interval = min(self.duration / 4, settings().take_lease.stream_renew_interval)
            delay = self._counted_from + interval - time.monotonic()
            self._timer = hub().loop.call_later(max(delay, 0), self._renew)

    def _renew(self) -> None:
        self._scheduled = False
        now = time.monotonic()
        if any(hold.until > now for hold in tuple(self.holds)):
            self.touch()
        self._counted_from = self._active_at
        self._extend(self.duration - (now - self._counted_from))


def _nothing(duration: float) -> None:
    pass

"""Threads for `def` handlers.

An executor does not fit: a handler that waits or hangs keeps its thread but not its slot, so there is no
fixed size, and a hung thread must not keep the process from exiting.
"""

import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from ..space.hub import hub
from . import database

TRIM_INTERVAL = 60.0

Job = tuple[Callable[[], Any], Callable[[Any], None]]


class Threads:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._finished: deque[tuple[Callable[[Any], None], Any]] = deque()
        self._collecting = False
        self._threads = self._busy = self._peak = 0

    def run(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Runs `work`, which must not raise, on a thread, and then `then` on the hub. Call it on the hub."""
        if self._busy == self._threads:
            threading.Thread(target=self._serve, name="agentspaces-handler", daemon=True).start()
            if not self._threads:
                hub().loop.call_later(TRIM_INTERVAL, self._trim)
            self._threads += 1
        self._busy += 1
        self._peak = max(self._peak, self._busy)
        self._jobs.put((work, then))

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._finished.append((job[1], contextvars.Context().run(job[0])))
            del job
            if not self._collecting:
                self._collecting = True
                hub().soon(self._collect)
        database.close()

    def _collect(self) -> None:
        self._collecting = False
        while self._finished:
            then, result = self._finished.popleft()
            self._busy -= 1
            then(result)

    def _trim(self) -> None:
        for _ in range(self._threads - self._peak):
            self._jobs.put(None)
        self._threads, self._peak = self._peak, self._busy
        if self._threads:
            hub().loop.call_later(TRIM_INTERVAL, self._trim)

"""A Celery worker with its own way to Redis, and the supervisor that starts it again."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentspaces_django.testing import CeleryWorker

from .proxy import Proxy

PROCESSES = 2
SHUTDOWN_LIMIT = 60.0

# Celery exits, with or without the fleet, if a pool process dies while the worker is still starting.
FALSE_START = "Unrecoverable error: WorkerLostError('Could not start worker processes')"


class Host:
    def __init__(self, log: Path, proxy: Proxy, conf: dict[str, Any]) -> None:
        url = f"{conf['REDIS_URL'].rpartition(':')[0]}:{proxy.port}/0"
        env = {"CHAOS_AGENTSPACES": json.dumps(conf | {"REDIS_URL": url})}
        self.worker = CeleryWorker(log, name=log.stem, processes=PROCESSES, env=env)
        self.proxy = proxy
        self.problems: list[str] = []
        self.false_starts = 0
        self._thaw_at: float | None = None
        self._terminated_at: float | None = None

    @property
    def available(self) -> bool:
        """Whether it is neither frozen nor shutting down."""
        return self._thaw_at is None and self._terminated_at is None

    def signal(self, number: int, pid: int | None) -> None:
        """Signals one of its pool processes, or with None all of its processes."""
        if pid is None:
            self.worker.signal(number)
            return
        with suppress(ProcessLookupError):
            if os.getpgid(pid) == self.worker.process.pid:
                os.kill(pid, number)

    def restart(self) -> None:
        self.worker.kill()
        self.worker.start()
        self._thaw_at = self._terminated_at = None

    def freeze(self, duration: float, pid: int | None) -> None:
        self.signal(signal.SIGSTOP, pid)
        self._thaw_at = time.monotonic() + duration

    def terminate(self) -> None:
        self.worker.process.terminate()
        self._terminated_at = time.monotonic()

    def tend(self) -> None:
        now = time.monotonic()
        if self._thaw_at and now >= self._thaw_at:
            self.worker.signal(signal.SIGCONT)
            self._thaw_at = None
        if (code := self.worker.process.poll()) is not None:
            if self.worker.output().count(FALSE_START) > self.false_starts:
                self.false_starts += 1
            elif not self._terminated_at:
                self.problems.append(f"{self.worker.node} exited by itself, with status {code}")
            self.restart()
        elif self._terminated_at and now - self._terminated_at > SHUTDOWN_LIMIT:
            self.problems.append(f"{self.worker.node} still ran {SHUTDOWN_LIMIT:g} s after SIGTERM")
            self.restart()

"""A real `celery worker`."""

import secrets
import sys
from collections.abc import Mapping
from pathlib import Path

from .processes import Child


class CeleryWorker(Child):
    """It is ready when all its processes have joined this process's group, so its settings must agree."""

    def __init__(
        self,
        log: Path,
        *arguments: str,
        app: str = "workers",
        name: str = "worker",
        pool: str = "prefork",
        processes: int = 1,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.node = f"{name}@{secrets.token_hex(4)}"
        self._expected = processes if pool == "prefork" else 1
        command = [sys.executable, "-m", "celery", "--quiet", "-A", app, "worker", "--hostname", self.node]
        command += ["--pool", pool, "--concurrency", str(processes), "--without-mingle", "--without-gossip"]
        super().__init__([*command, *arguments], log, env)

    def pids(self) -> list[int]:
        """The processes in which it runs agents."""
        from ..status import processes

        return [each["pid"] for each in processes() if each["node"] == self.node]

    def is_ready(self) -> bool:
        return len(self.pids()) >= self._expected

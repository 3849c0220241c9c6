"""A server that runs as a child process."""

import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from ..exceptions import FleetError

START_TIMEOUT = 60.0


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Child(ABC):
    """It leads a process group of its own, so that a signal reaches it and its children and no one else."""

    process: subprocess.Popen[bytes]

    def __init__(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        self._command = command
        self._env = env or {}
        self.log = log

    @abstractmethod
    def is_ready(self) -> bool: ...

    def __enter__(self) -> Self:
        try:
            return self.start().wait()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> Self:
        """Starts it, or starts it again, without waiting."""
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self._command,
                env={**os.environ, **self._env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return self

    def wait(self) -> Self:
        """Waits until it is ready."""
        deadline = time.monotonic() + START_TIMEOUT
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise FleetError(
                    f"{type(self).__name__} did not start. Its log ends:\n{self.output()[-3000:]}"
                )
            time.sleep(0.02)
        return self

    def output(self) -> str:
        return self.log.read_text("utf-8", "replace")

    def signal(self, number: int) -> None:
        """Signals it and its children."""
        # Once it is reaped, its id may be another process's.
        if hasattr(self, "process") and self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def kill(self) -> None:
        """`kill -9`, for it and its children."""
        self.signal(signal.SIGKILL)
        if hasattr(self, "process"):
            self.process.wait()

    def stop(self, timeout: float = 30.0) -> None:
        """Asks it to shut down, and kills it after `timeout`."""
        try:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout)
        finally:
            self.kill()

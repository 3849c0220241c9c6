"""Kills the worker that holds a task, and times the move to another."""

import time

from agentspaces_django import status
from agentspaces_django.fleet import Event
from agentspaces_django.testing import CeleryWorker

from .transcript import Transcript


class Takeover:
    def __init__(self, task_id: str, workers: dict[str, CeleryWorker], transcript: Transcript) -> None:
        self._task_id = task_id
        self._workers = workers
        self._transcript = transcript
        self._killed_at: float | None = None
        self._attempt = 0
        self.seconds: float | None = None  # From the kill to the start of the next attempt.

    def see(self, event: Event) -> None:
        if event.task != self._task_id:
            return
        if self._killed_at is None:
            # After the first tool there is work to lose. A model that calls none is cut off mid-answer.
            if event.type == "token" or (event.type == "tool" and event.data["status"] != "started"):
                self._kill(event.attempt)
        elif self.seconds is None and event.type == "started" and event.attempt > self._attempt:
            self.seconds = time.monotonic() - self._killed_at
            successor = self._holder() or "another worker"
            self._transcript.line("demo", f"{successor} took over {self.seconds:.1f} s after the kill")

    def _kill(self, attempt: int) -> None:
        if name := self._holder():
            self._attempt, self._killed_at = attempt, time.monotonic()
            self._workers[name].kill()
            self._transcript.line("demo", f"kill -9 {name}, which holds the task")

    def _holder(self) -> str | None:
        """This Redis has had only one question, so the orchestrator that holds a take holds that one."""
        busy = {each["node"] for each in status.processes() if each["takes"]}
        holders = (name for name, worker in self._workers.items() if worker.node in busy)
        return next((name for name in holders if name.startswith("orchestrator")), None)

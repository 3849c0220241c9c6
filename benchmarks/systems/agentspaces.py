"""The fleet as shipped: signed, encrypted, and with only `concurrency` set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentspaces_django import fleet
from agentspaces_django.testing import CeleryWorker
from benchmarks.project.agents import AsyncJob, BlockingJob


class Fleet:
    def __init__(self, directory: Path, handler: str) -> None:
        self.name = f"agentspaces, {handler}"
        self._job = {"async def": AsyncJob, "def": BlockingJob}[handler]
        self._log = directory / "agentspaces.log"

    def worker(self) -> CeleryWorker:
        return CeleryWorker(self._log)

    def submit(self, number: int, text: str) -> fleet.Task:
        return fleet.submit(self._job(number=number, text=text))

    def submit_many(self, numbers: Sequence[int], text: str) -> list[fleet.Task]:
        return fleet.submit_many([self._job(number=number, text=text) for number in numbers])

    def results(self, handles: Sequence[fleet.Task]) -> list[Any]:
        return fleet.gather(handles, timeout=600)

    def call(self, number: int, text: str) -> Any:
        return fleet.call(self._job(number=number, text=text), timeout=60)

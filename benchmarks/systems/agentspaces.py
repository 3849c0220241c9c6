"""The fleet as shipped: signed, encrypted and journaled. Its handlers are in `benchmarks.fleet`."""

from collections.abc import Sequence
from typing import Any

import django

from . import PATIENCE, BaseClient

django.setup()

from agentspaces_django import fleet  # noqa: E402
from benchmarks.fleet.agents import job  # noqa: E402


class Client(BaseClient):
    async def submit(self, kind: str, number: int, text: str) -> fleet.Task:
        return fleet.submit(job(kind)(number=number, text=text))

    async def submit_many(self, kind: str, numbers: Sequence[int], text: str) -> list[fleet.Task]:
        return fleet.submit_many([job(kind)(number=number, text=text) for number in numbers])

    async def submit_watched(self, kind: str, number: int, text: str, owner: int) -> str:
        return fleet.submit(job(kind)(number=number, text=text), owner=owner).id

    async def results(self, handles: Sequence[fleet.Task]) -> list[Any]:
        return fleet.gather(handles, timeout=PATIENCE)

    async def call(self, kind: str, number: int, text: str) -> Any:
        return fleet.call(job(kind)(number=number, text=text), timeout=PATIENCE)

"""The systems that are compared. Each has one worker process, delivers at least once and stores results.

A module here holds one system's tasks and its `Client`, and runs in that system's own interpreter. A task is
named by its kind: echo, wait, stall, converse or stream. With `a` in front, it is the system's async face.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

PATIENCE = 300
# For systems that can only poll for a result: often for one call, and seldom while a worker needs the CPU.
CALL_POLL = 0.001
BATCH_POLL = 0.01


class BaseClient(ABC):
    """The methods are coroutines so that each measure is written once. Unless `awaits`, they just block."""

    awaits = False

    async def open(self) -> None:
        return None

    @abstractmethod
    async def submit(self, kind: str, number: int, text: str) -> Any: ...

    async def submit_many(self, kind: str, numbers: Sequence[int], text: str) -> list[Any]:
        return [await self.submit(kind, number, text) for number in numbers]

    @abstractmethod
    async def results(self, handles: Sequence[Any]) -> list[Any]: ...

    async def call(self, kind: str, number: int, text: str) -> Any:
        return (await self.results([await self.submit(kind, number, text)]))[0]

"""The systems that are compared. Each has one worker process, delivers at least once and stores results."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol


class System(Protocol):
    name: str

    def worker(self) -> AbstractContextManager[object]: ...

    def submit(self, number: int, text: str) -> Any: ...

    def submit_many(self, numbers: Sequence[int], text: str) -> list[Any]: ...

    def results(self, handles: Sequence[Any]) -> list[Any]: ...

    def call(self, number: int, text: str) -> Any: ...

"""Taskiq, on the one Redis broker of its own that acknowledges."""

import asyncio
import os
from collections.abc import Sequence
from typing import Any

from taskiq.serializers import ORJSONSerializer
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

from benchmarks import work

from . import BATCH_POLL, PATIENCE, BaseClient

_SENDERS = 16
_CALL_POLL = float(os.environ["BENCH_POLL"])

# A timeout on the socket costs a task for each write.
_backend = RedisAsyncResultBackend(
    os.environ["REDIS_URL"], serializer=ORJSONSerializer(), socket_timeout=None
)
broker = RedisStreamBroker(os.environ["REDIS_URL"], socket_timeout=None)
broker = broker.with_result_backend(_backend).with_serializer(ORJSONSerializer())


async def aecho(number: int, text: str) -> list[object]:
    return work.echo(number, text)


_functions = {"echo": work.echo, "aecho": aecho, "await": work.await_, "astall": work.astall}
_tasks = {name: broker.register_task(function, name) for name, function in _functions.items()}


class Client(BaseClient):
    awaits = True

    async def open(self) -> None:
        await broker.startup()

    async def submit(self, kind: str, number: int, text: str) -> Any:
        return await _tasks[kind].kiq(number, text)

    async def submit_many(self, kind: str, numbers: Sequence[int], text: str) -> list[Any]:
        handles = []
        for start in range(0, len(numbers), _SENDERS):
            batch = numbers[start : start + _SENDERS]
            handles += await asyncio.gather(*(self.submit(kind, number, text) for number in batch))
        return handles

    async def results(self, handles: Sequence[Any], poll: float = BATCH_POLL) -> list[Any]:
        return [(await each.wait_result(poll, PATIENCE)).raise_for_error().return_value for each in handles]

    async def call(self, kind: str, number: int, text: str) -> Any:
        return (await self.results([await self.submit(kind, number, text)], _CALL_POLL))[0]

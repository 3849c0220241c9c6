"""Joins concurrent requests into one: at once when idle, in batches when busy."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Generic, TypeVar

from ..exceptions import RedisUnavailable
from .faces import resolve
from .hub import hub

Item = TypeVar("Item")
Reply = TypeVar("Reply")

# These bound how long one script holds Redis.
MOST_ITEMS = 96
MOST_BYTES = 1 << 20


def batches(items: Sequence[Item], weigh: Callable[[Item], int] = lambda _: 0) -> Iterator[list[Item]]:
    """Cuts `items` into batches that suit one script call. `weigh` gives an item's size in bytes."""
    batch: list[Item] = []
    weight = 0
    for item in items:
        size = weigh(item)
        if batch and (len(batch) == MOST_ITEMS or weight + size > MOST_BYTES):
            yield batch
            batch, weight = [], 0
        batch.append(item)
        weight += size
    if batch:
        yield batch


class Batcher(Generic[Item, Reply]):
    """Runs `send` on the hub for callers on any loop. `send` gives one reply for each item."""

    def __init__(self, send: Callable[[list[Item]], Awaitable[Sequence[Reply]]]) -> None:
        self._send = send
        self._waiting: deque[tuple[Item, asyncio.Future[Reply]]] = deque()
        self._flushing = False

    def add(self, item: Item) -> asyncio.Future[Reply]:
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if not self._flushing:
            self._flushing = True
            hub().soon(hub().spawn, self._flush())
        return future

    async def _flush(self) -> None:
        while True:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), MOST_ITEMS))]
            if not batch:
                self._flushing = False
                # Another thread may have added an item while the flag was still up.
                if not self._waiting:
                    return
                self._flushing = True
                continue
            replies: Sequence[object]
            try:
                replies = await self._send([item for item, _ in batch])
            except Exception as error:
                if isinstance(error, RedisUnavailable):  # Those behind would each wait to learn the same.
                    batch += [self._waiting.popleft() for _ in range(len(self._waiting))]
                replies = [error] * len(batch)
            for (_, future), reply in zip(batch, replies, strict=True):
                resolve(future, reply)

"""Cancels the calls of callers that have died, so that no one pays for an answer that no one reads."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..exceptions import RedisUnavailable
from ..space.hub import hub
from ..space.store import Store

# A caller is dead when two looks in a row find no subscription.
INTERVAL = 0.3

# After losing Redis, a server gives callers this long to come back.
DOUBT = 2.0


class Callers:
    def __init__(self) -> None:
        self.waiting: dict[str, str] = {}  # The process of each request.
        self._watching = False

    @contextmanager
    def watching(self, store: Store, request_id: str, process: str) -> Iterator[None]:
        self.waiting[request_id] = process
        if not self._watching:
            self._watching = True
            hub().spawn(self._watch(store))
        try:
            yield
        finally:
            self.waiting.pop(request_id, None)

    async def _watch(self, store: Store) -> None:
        missing: set[str] = set()
        try:
            while self.waiting:
                await asyncio.sleep(INTERVAL)
                before, missing = missing, set()
                with suppress(RedisUnavailable):
                    missing = await self._missing(store)
                    dead = [each for each, process in self.waiting.items() if process in before & missing]
                    await asyncio.gather(*map(store.cancel, dead))
        finally:
            self._watching = False

    async def _missing(self, store: Store) -> set[str]:
        listener = store.listener
        if not (self.waiting and listener.connected) or time.monotonic() < listener.reconnected_at + DOUBT:
            return set()
        gone = await store.link.call("model_callers", {"processes": list(set(self.waiting.values()))})
        return set(map(bytes.decode, gone))

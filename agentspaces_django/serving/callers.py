"""Stops the calls of callers that have died, so that no one pays for an answer that no one reads."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ..exceptions import RedisUnavailable
from ..space.hub import hub
from ..space.store import Store
from .wire import LATE, Refusal

# A caller is dead when two looks in a row find no subscription.
INTERVAL = 0.3

# After losing Redis, a server gives callers this long to come back.
DOUBT = 2.0


class Callers:
    def __init__(self) -> None:
        self.waiting: dict[asyncio.Timeout, str] = {}  # What stops each call, and its caller's process.
        self._watching = False

    @asynccontextmanager
    async def watching(self, store: Store, process: str) -> AsyncIterator[None]:
        """It answers rather than cancels, so that a caller that was only cut off sends its request again."""
        stop = asyncio.timeout(None)
        try:
            async with stop:
                self._add(store, stop, process)
                yield
        except TimeoutError:
            if stop.expired():
                raise Refusal(502, "caller_gone", "The caller seemed to have died.", note=LATE) from None
            raise
        finally:
            self.waiting.pop(stop, None)

    def _add(self, store: Store, stop: asyncio.Timeout, process: str) -> None:
        self.waiting[stop] = process
        if not self._watching:
            self._watching = True
            hub().soon(hub().spawn, self._watch(store))

    async def _watch(self, store: Store) -> None:
        missing: set[str] = set()
        try:
            while self.waiting:
                await asyncio.sleep(INTERVAL)
                before, missing = missing, set()
                with suppress(RedisUnavailable):
                    missing = await self._missing(store)
                for stop, process in list(self.waiting.items()):
                    if process in before and process in missing and not stop.expired():
                        stop.reschedule(0)
        finally:
            self._watching = False

    async def _missing(self, store: Store) -> set[str]:
        listener = store.listener
        if not (self.waiting and listener.connected) or time.monotonic() < listener.reconnected_at + DOUBT:
            return set()
        gone = await store.link.call("model_callers", {"processes": list(set(self.waiting.values()))})
        return set(map(bytes.decode, gone))

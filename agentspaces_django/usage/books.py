"""This process's side of the accounts: the calls in flight, and the settlements on their way to Redis."""

import asyncio
import atexit
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..exceptions import FleetError
from ..group import Group
from ..space.batcher import MOST_ITEMS, Batcher, batches
from ..space.faces import BLOCKING, Face, block
from ..space.hub import hub
from ..space.store import Store
from ..trust.problems import report
from . import chores

logger = logging.getLogger(__name__)

Settlement = dict[str, Any]

BEAT_INTERVAL = 0.5
MOST_UNSENT = 100_000

# Redis knows a settled call for this long after it has said so, in case a copy is still on the way.
_REMEMBERED_FOR = 10.0


@dataclass(slots=True)
class _InFlight:
    began: float
    guess: Callable[[], Settlement] | None  # What to record if this process dies. None once Redis has it.


class Books:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._pid = os.getpid()
        self.process = group.listener.process
        self._open: dict[str, _InFlight] = {}
        self._unsent: dict[str, Settlement] = {}
        self._confirmed: deque[tuple[float, str]] = deque()
        self._batcher: Batcher[Settlement, None] = Batcher(self._send_batch)
        self._beating = self._flushing = self._subscribed = self._failing = False

    def open(self, call_id: str, guess: Callable[[], Settlement] | None) -> None:
        """Notes a call in flight. If it lasts, Redis is given its `guess`, in the background."""
        self._open[call_id] = _InFlight(time.monotonic(), guess)
        if not self._beating:
            self._beating = True
            hub().soon(hub().spawn, self._beat())

    async def settle(self, face: Face, settlement: Settlement) -> None:
        """Returns once Redis has it. If Redis is away, it is kept and sent later."""
        if self._failing:
            self.settle_soon(settlement)
        elif face.blocking:
            await self._send_or_keep(self._group.blocking, [settlement])
        else:
            await self._batcher.add(settlement)

    def settle_soon(self, settlement: Settlement) -> None:
        """Never waits. Safe from any thread, and from the garbage collector."""
        if os.getpid() != self._pid:  # The call is the parent's.
            return
        if len(self._unsent) >= MOST_UNSENT:
            self._open.pop(settlement["id"], None)
            report(f"Usage is being lost, as {MOST_UNSENT:,} calls already wait for Redis.")
            return
        self._unsent[settlement["id"]] = settlement
        if not self._flushing:
            self._flushing = True
            hub().soon(hub().spawn, self._keep_flushing())

    async def flush(self, face: Face) -> None:
        for batch in batches(list(self._unsent.values())):
            await self._send(self._group.store(face), batch)

    async def _send_batch(self, settlements: list[Settlement]) -> list[None]:
        await self._send_or_keep(self._group.awaiting, settlements)
        return [None] * len(settlements)

    async def _send_or_keep(self, store: Store, settlements: list[Settlement]) -> None:
        try:
            await self._send(store, settlements)
        except BaseException as error:
            self._failing = isinstance(error, Exception)
            for each in settlements:
                self.settle_soon(each)
            if not isinstance(error, Exception):  # The reply is paid for, so a failure must not lose it.
                raise

    async def _send(self, store: Store, settlements: list[Settlement]) -> None:
        forget: list[str] = []
        old = time.monotonic() - _REMEMBERED_FOR
        with suppress(IndexError):
            while self._confirmed[0][0] < old and len(forget) < 2 * MOST_ITEMS:
                forget.append(self._confirmed.popleft()[1])
        args = {"process": self.process, "calls": settlements, "forget": forget}
        neglected = await store.link.call("usage_settle", args)
        self._failing, now = False, time.monotonic()
        for each in settlements:
            self._open.pop(each["id"], None)
            self._unsent.pop(each["id"], None)
            self._confirmed.append((now, each["id"]))
        if neglected:  # No worker is running.
            hub().soon(hub().spawn, chores.tend(self._group))

    async def _keep_flushing(self) -> None:
        while True:
            try:
                await self.flush(self._group.awaiting.face)
            except Exception as error:
                report(f"Usage is kept in this process until it can be recorded. {error}")
                await asyncio.sleep(BEAT_INTERVAL)
            self._flushing = False  # First, as another thread may add one at any moment.
            if not self._unsent or self._group.closed:
                return
            self._flushing = True

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(BEAT_INTERVAL)
            self._beating = False
            if not self._open or self._group.closed:
                return
            self._beating = True
            with suppress(FleetError):  # Settlements report an outage.
                await self._vouch()

    async def _vouch(self) -> None:
        calls, old = list(self._open.values()), time.monotonic() - BEAT_INTERVAL
        lasting = [each.guess() for each in calls if each.guess and each.began < old]
        if not lasting and all(each.guess for each in calls):
            return
        if not self._subscribed:  # The subscription shows that a busy process lives.
            self._subscribed = True
            self._group.listener.on("connected", lambda _: None)
        for batch in list(batches(lasting)) or [[]]:
            await self._group.awaiting.link.call("usage_beat", {"process": self.process, "guesses": batch})
            for guess in batch:
                if call := self._open.get(guess["id"]):
                    call.guess = None

    def close(self) -> None:
        if self._unsent and os.getpid() == self._pid and not self._group.closed:
            try:
                block(self.flush(BLOCKING))
            except FleetError as error:
                logger.error("The usage of %d calls is lost. %s", len(self._unsent), error)


_latest: Books | None = None


@lru_cache(maxsize=1)
def books_of(group: Group) -> Books:
    global _latest
    _latest = Books(group)
    return _latest


@atexit.register
def _close() -> None:
    if _latest:
        _latest.close()

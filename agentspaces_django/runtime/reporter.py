"""Carries what handlers produce to Redis: at once when idle, in batches when busy, and always in order."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from ..space import events, takes
from ..space.batcher import Batcher
from ..space.hub import hub
from ..space.lanes import Claim
from ..space.store import Store
from ..space.takes import Completion, Outcome, Release
from .take import Take

logger = logging.getLogger(__name__)

LEISURE = 0.2


class Reporter:
    def __init__(
        self, store: Store, on_settled: Callable[[Outcome], None], on_lost: Callable[[Claim, str], None]
    ) -> None:
        self.store = store
        self._on_settled = on_settled
        self._on_lost = on_lost
        self._stirred: deque[Take] = deque()
        self._unhurried: deque[Take] = deque()
        self._timed = False
        self._outcomes: list[Outcome] = []
        self._flushing = False
        self._flusher: asyncio.Task[None] | None = None
        # Renewals go their own way, so that a large result cannot delay one.
        self._renewals: Batcher[tuple[Claim, float], str] = Batcher(self._renew)

    def extend(self, claim: Claim, duration: float) -> None:
        self._renewals.add((claim, duration))

    def confirm(self, take: Take, then: Callable[[], None]) -> None:
        """Asks Redis whether the take holds, and ends it if not, before it calls `then`."""
        if take.over:
            then()
        else:
            self._renewals.add((take.claim, 0)).add_done_callback(lambda _: then())

    def stir(self, take: Take) -> None:
        """Notes that a take has events. Safe from any thread."""
        self._stirred.append(take)
        self._start()

    def stir_soon(self, take: Take) -> None:
        """For events that no one waits for. Safe from any thread."""
        self._unhurried.append(take)
        if not self._timed:
            self._timed = True
            hub().soon(hub().loop.call_later, LEISURE, self._stir_unhurried)

    def _stir_unhurried(self) -> None:
        self._timed = False
        for _ in range(len(self._unhurried)):
            self.stir(self._unhurried.popleft())

    def settle(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._start()

    async def _renew(self, leases: list[tuple[Claim, float]]) -> list[str]:
        replies = await takes.renew(self.store, leases, persist=True)
        for (claim, _), reply in zip(leases, replies, strict=True):
            if reply != "ok":
                self._on_lost(claim, reply)
        return replies

    def _start(self) -> None:
        if not self._flushing:
            self._flushing = True
            hub().soon(self._spawn)

    def _spawn(self) -> None:
        # Two threads may both have seen the flag down. Two flushes at once would break the order.
        if self._flusher is None or self._flusher.done():
            self._flusher = hub().spawn(self._flush())

    async def _flush(self) -> None:
        while True:
            # Outcomes are taken first, so every event of their takes is among those taken next.
            outcomes, self._outcomes = self._outcomes, []
            stirred = dict.fromkeys(self._stirred.popleft() for _ in range(len(self._stirred)))
            emissions = [emission for take in stirred for emission in take.emissions()]
            while emissions or outcomes:
                try:
                    await self._send(emissions, outcomes)
                    break
                except Exception:
                    logger.exception("Could not report to Redis; trying again")
                    await asyncio.sleep(1)
            self._flushing = False
            # Another thread may have added events while the flag was still up.
            if not (self._outcomes or self._stirred):
                return
            self._flushing = True

    async def _send(self, emissions: list[events.Emission], outcomes: list[Outcome]) -> None:
        if emissions:
            for claim, why in (await events.emit(self.store, emissions)).items():
                self._on_lost(claim, why)
        completions = [each for each in outcomes if isinstance(each, Completion)]
        releases = [each for each in outcomes if isinstance(each, Release)]
        replies = await takes.complete(self.store, completions, persist=True)
        if releases:
            replies += await takes.release(self.store, releases, persist=True)
        settled: list[Outcome] = [*completions, *releases]
        for outcome, reply in zip(settled, replies, strict=True):
            if reply == "ok":
                self._on_settled(outcome)
            else:
                self._on_lost(outcome.claim, reply)

"""Feeds one handler from its lane."""

import asyncio
import logging
import time
from collections import deque

from ..agents.handlers import Handler
from ..agents.registry import Agent
from ..conf import settings
from ..exceptions import EntryRejected, RedisUnavailable, Undecided
from ..space import takes
from ..space.batcher import MOST_ITEMS
from ..space.envelope import new_id
from ..space.faces import AWAITING
from ..space.hub import hub
from ..space.keyring import FRESH_FOR
from ..space.lanes import REACTIONS, Claim
from ..space.link import LINGER, AwaitingLink
from ..space.store import Store
from ..space.takes import Release, rejection
from ..space.verdicts import TAKE
from .attempt import Attempt, result_space_of
from .ledger import Ledger
from .runs import Runs
from .slots import Slots
from .take import Take

logger = logging.getLogger(__name__)

# Claims start small and double, so that every process that wakes for a burst gets a share of it.
FIRST_CLAIM = 2
RECHECK = 30.0

# Each look at an entry that the authorizer cannot judge adds to its events, so they grow rarer.
LONGEST_DEFERRAL = 15.0
MOST_DEFERRALS = 10_000


class Taker:
    def __init__(self, store: Store, ledger: Ledger, agent: Agent, handler: Handler) -> None:
        self._store = store
        self._ledger = ledger
        self._agent = agent
        self._handler = handler
        self._alarm = AWAITING.alarm()
        self._work_waits = True
        self._restricted = False
        self._permitted = True
        self._undecided = False
        self._deferrals: dict[str, float] = {}
        self.slots = Slots(handler.concurrency, self._on_free, ledger.reporter.confirm)
        self._runs = Runs(ledger, self.slots, handler.lease) if handler.lane.kind == "reduce" else None
        self._standing: bool | None = None
        self._sift_at = 0.0
        # A lane that has just had work waits for more at Redis. One that sifts must look first.
        plain = not (handler.lane.sifted or handler.lane.kind in REACTIONS)
        self._mailbox = f">{new_id()}" if plain else None
        self._warm_until = 0.0
        self._lingering = False
        self.claiming = False
        # While the process drains, "children" takes only what its own waiting handlers may depend on.
        self.intake = "all"

    def stir(self, note: object = None) -> None:
        self._sift_at = 0.0
        self._wake()

    def _wake(self, note: object = None) -> None:
        self._work_waits = True
        self._warm_until = 0.0
        self._alarm.set()
        if self._lingering:  # What it may take may have changed.
            self._lingering = False
            hub().spawn(
                self._store.link.call("tell", {"processes": [self._mailbox], "bell": ""}, persist=True)
            )

    def forgotten(self) -> None:
        """Redis has lost its bells, and that it stands in auctions."""
        self._standing = None
        self.stir()

    async def stand(self) -> bool:
        """Whether it is willing to take work, which auctions are told."""
        willing = await self._may_take() and self.intake != "none"
        if willing != self._standing:
            self._standing = willing
            await self._handler.lane.stand(self._store, willing=willing)
        return willing

    def _on_free(self) -> None:
        if self._work_waits or self._restricted:
            self._alarm.set()

    async def run(self) -> None:
        listener, lane = self._store.listener, self._handler.lane
        bells = {lane.bell: self._wake} | dict.fromkeys(lane.sift_bells, self.stir)
        for bell, callback in bells.items():
            listener.on(bell, callback)
        try:
            while True:
                try:
                    await self._feed()
                except Exception as error:
                    if not isinstance(error, RedisUnavailable):
                        logger.exception("%s could not take work; trying again", lane.name)
                    self._standing = None
                    await asyncio.sleep(1)
        finally:
            for bell, callback in bells.items():
                listener.off(bell, callback)

    async def _feed(self) -> None:
        """It ends only with an error."""
        listener, lane, size = self._store.listener, self._handler.lane, FIRST_CLAIM
        while True:
            # Past the limit of waiting handlers, only child tasks are taken: they are what ends a wait.
            restrict = self.intake == "children" or self.slots.waiting >= settings().worker.max_waiting
            self._work_waits |= self._restricted and not restrict
            self._restricted = restrict
            wanted = await self.stand() and self._work_waits and listener.connected
            if wanted and self.slots.free > 0:
                more = await self._claim(min(size, self.slots.free))
                size = min(size * 2, MOST_ITEMS) if more else FIRST_CLAIM
            elif wanted and lane.kind == "auction" and await self._sift():
                pass  # Auctions wait for every live bidder, also for one that has no free slot.
            elif not await self._alarm.wait(FRESH_FOR if self._undecided else RECHECK):
                self.stir()

    async def _sift(self) -> bool:
        """Sifts a page, if there may be anything new. True if more remains."""
        if time.monotonic() < self._sift_at:
            return False
        self._sift_at, more = time.monotonic() + RECHECK, True
        try:
            more = await self._handler.lane.sift(self._store)
        finally:
            if more or self._store.detours:
                self._sift_at = 0.0
        return more

    async def _may_take(self) -> bool:
        """A handler that loses its grant also gives back what it holds. A paused one finishes that."""
        lane = self._handler.lane
        try:
            verdict = await self._store.verdict(lane.agent, TAKE, lane.space)
        except Undecided:
            self._undecided = True
            return False
        self._undecided = False
        if verdict.allowed != self._permitted:
            self._permitted = verdict.allowed
            said = "takes work again" if verdict.allowed else "takes no work"
            logger.warning("%s %s, as %s", lane.name, said, verdict.reason)
        if not verdict.allowed:
            self._ledger.surrender(self.slots)
        return verdict.allowed and not self._store.keyring.trust.rules.pauses(lane.agent, lane.space)

    async def _claim(self, count: int) -> bool:
        handler, link, started = self._handler, self._store.link, time.monotonic()
        # The slots that a lingering claim reserves may be needed by a handler that resumes.
        spare = (
            isinstance(link, AwaitingLink)
            and link.has_spare()
            and not (self.slots.waiting or self._restricted)
        )
        lingers = self._lingering = spare and started < self._warm_until
        self._work_waits, self.claiming, more, self._warm_until = False, True, True, 0.0
        self.slots.reserve(count)
        try:
            unsifted = await self._sift()
            claims, more = await handler.lane.claim(
                self._store,
                count,
                handler.lease,
                handler.attempts,
                nested_only=self._restricted,
                persist=True,
                sift=False,
                run=self._runs.followers if self._runs else 0,
                mailbox=self._mailbox if spare else None,
                linger=lingers,
            )
            self._lingering, more = False, more or unsifted
            if self._mailbox and spare and claims and not more:  # The bell will ring only in its mailbox.
                if not self._work_waits:  # Or else it was woken meanwhile, and must look at once.
                    self._warm_until = time.monotonic() + LINGER
                self._work_waits = True
            if lingers and claims and not await self.stand():  # It was paused or drained meanwhile.
                await takes.release(self._store, [Release(each, "return") for each in claims], persist=True)
            else:
                await self._begin(claims, started)
        finally:
            self._work_waits |= more
            self.claiming = self._lingering = False
            self.slots.reserve(0)
        return more

    async def _begin(self, claims: list[Claim], claimed_at: float) -> None:
        run: deque[Attempt] = deque()
        for index, claim in enumerate(claims, 1):
            if attempt := await self._attempt(claim, claimed_at):
                run.append(attempt)
            if run and not (index < len(claims) and claims[index].follows):
                first = run[0].take.claim
                try:
                    self._runs.start(run) if self._runs else self._ledger.start(run[0], self.slots)
                except RuntimeError:  # No thread can be made.
                    logger.exception("Could not start task %s; giving it back", first.id)
                    self._ledger.reporter.settle(Release(first, "return", 1.0))
                run = deque()

    async def _attempt(self, claim: Claim, claimed_at: float) -> Attempt | None:
        handler, reporter = self._handler, self._ledger.reporter
        try:
            header, _, payload, _ = await handler.lane.open(self._store, claim)
            take = Take(claim, header, handler.lane.agent, handler.lease, claimed_at, self.slots, reporter)
            return Attempt(self._agent, handler, take, payload, await result_space_of(self._store, handler))
        except EntryRejected as error:
            reporter.settle(rejection(claim, error))
        except Undecided:
            reporter.settle(Release(claim, "return", self._deferral(claim.id)))
        except Exception:
            logger.exception("Could not start task %s; giving it back", claim.id)
            reporter.settle(Release(claim, "return", 1.0))
        return None

    def _deferral(self, entry_id: str) -> float:
        delay = self._deferrals.pop(entry_id, FRESH_FOR)
        if len(self._deferrals) >= MOST_DEFERRALS:
            self._deferrals.clear()
        self._deferrals[entry_id] = min(delay * 1.5, LONGEST_DEFERRAL)
        return delay

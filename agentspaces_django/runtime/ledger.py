"""The takes that this process holds, from their start until Redis has their outcome."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import signals
from ..space.hub import hub
from ..space.lanes import Claim
from ..space.store import Store
from ..space.takes import Completion, Outcome, Release
from .attempt import Attempt
from .reporter import Reporter
from .slots import Slots
from .take import Take
from .threads import Threads

logger = logging.getLogger(__name__)

# A cancelled take that has not started is looked for again after pauses that double between these.
FIRST_LOOK = 0.01
LAST_LOOK = 8.0


class Ledger:
    def __init__(self, store: Store) -> None:
        self.reporter = Reporter(store, self._settled, self._lost)
        self._threads = Threads()
        self._held: dict[tuple[str, str], tuple[Attempt, Slots]] = {}
        store.listener.on("lost", self._hear)

    def __len__(self) -> int:
        return len(self._held)

    def start(self, attempt: Attempt, slots: Slots, then: Callable[[Outcome], None] | None = None) -> None:
        """`then` is given the outcome, unless the take is lost first."""
        finish = partial(self._finish, attempt.take, slots, then)

        async def arun() -> None:
            finish(await attempt.arun())

        if not attempt.face.blocking:
            attempt.task = hub().spawn(arun())
        else:
            self._threads.run(attempt.run, finish)
        slots.enter(attempt.take, follows=attempt.before is not None)
        self._held[attempt.take.id, attempt.take.claim.token] = attempt, slots

    def audit(self) -> None:
        """Asks Redis about every take, after a time in which news of a loss could not arrive."""
        for attempt, _ in self._held.values():
            if not attempt.take.over:
                self.reporter.extend(attempt.take.claim, 0)

    def abandon(self) -> None:
        """Stops every handler that can be stopped. The caller gives their tasks back."""
        for attempt, slots in self._held.values():
            self._interrupt(attempt, slots, "lost")
        self._held.clear()

    def surrender(self, lane_slots: Slots) -> None:
        """Stops one lane's handlers, and gives their tasks back."""
        for attempt, slots in list(self._held.values()):
            if slots is lane_slots and not attempt.take.over:
                self._interrupt(attempt, slots, "lost")
                self.reporter.settle(Release(attempt.take.claim, "return"))
                signals.take_lost.send_robust(Take, take=attempt.take)

    def _finish(
        self, take: Take, slots: Slots, then: Callable[[Outcome], None] | None, outcome: Outcome
    ) -> None:
        if not take.over:
            take.end("settled")
            self.reporter.settle(outcome)
            if then:
                then(outcome)
            slots.leave(take)

    def _settled(self, outcome: Outcome) -> None:
        held = self._held.pop((outcome.claim.id, outcome.claim.token), None)
        if held and isinstance(outcome, Completion) and signals.take_completed.receivers:
            signals.take_completed.send_robust(Take, take=held[0].take)

    def _hear(self, note: Any) -> None:
        if note is None:
            self.audit()
        else:
            entry_id, token, why = (each.decode() for each in note)
            claim = Claim(entry_id, token, 0, b"")
            if why == "cancelled":
                self._cancelled(claim, FIRST_LOOK)
            else:  # A claim that is sent again may take it anew, under the same token.
                self._lost(claim, why)

    def _cancelled(self, claim: Claim, pause: float) -> None:
        """The news has a connection of its own, so it can arrive before the take has started."""
        if (claim.id, claim.token) in self._held:
            self._lost(claim, "cancelled")
        elif pause <= LAST_LOOK:
            hub().loop.call_later(pause, self._cancelled, claim, pause * 2)

    def _lost(self, claim: Claim, why: str) -> None:
        if held := self._held.pop((claim.id, claim.token), None):
            take = held[0].take
            logger.log(logging.INFO if why == "cancelled" else logging.WARNING, "%r was %s", take, why)
            self._interrupt(*held, why)
            signals.take_lost.send_robust(Take, take=take)

    @staticmethod
    def _interrupt(attempt: Attempt, slots: Slots, why: str) -> None:
        attempt.take.end(why)
        slots.leave(attempt.take)
        if attempt.task:
            # A task that is cancelled before its first step would leave its coroutine unawaited.
            hub().soon(attempt.task.cancel)

"""A quick reducer claims several elements of a key at once, and folds each without waiting for Redis."""

import time
from collections import deque

from ..space.batcher import MOST_ITEMS
from ..space.hub import hub
from ..space.takes import Completion, Outcome, Release
from .attempt import Attempt
from .ledger import Ledger
from .slots import Slots

# A run is sized to last AIM. What has not started after LONGEST is given back, as its lease is running.
AIM = 0.04
LONGEST = 0.5


class Runs:
    """One handler's runs in this process. Each has one slot. Everything here happens on the hub."""

    def __init__(self, ledger: Ledger, slots: Slots, lease: float) -> None:
        self._ledger = ledger
        self._slots = slots
        self._longest = min(LONGEST, lease / 2)
        self.followers = 0  # How many to claim behind the first of each line.

    def start(self, attempts: deque[Attempt]) -> None:
        started, done = time.monotonic(), 0

        def give_back() -> None:
            timer.cancel()
            while attempts:
                self._ledger.reporter.settle(Release(attempts.popleft().take.claim, "return"))

        def carry_on(outcome: Outcome) -> None:
            nonlocal done
            done += 1
            if attempts and isinstance(outcome, Completion):
                attempts[0].before = outcome
                self._ledger.start(attempts.popleft(), self._slots, carry_on)
            else:
                give_back()
                self.followers = min(int(done * AIM / (time.monotonic() - started + 1e-6)), MOST_ITEMS)

        timer = hub().loop.call_later(self._longest, give_back)
        self._ledger.start(attempts.popleft(), self._slots, carry_on)

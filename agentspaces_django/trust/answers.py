"""What the authorizer has said. However slow it is, it delays only the work that needs its answer."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from django.db import connections

from ..exceptions import Undecided
from ..space.keyring import FRESH_FOR
from ..space.verdicts import Verdict
from .authorizers import Authorizer
from .problems import report

MOST_REMEMBERED = 4096

# How long a worker waits for an answer before it turns to other work.
PATIENCE = 0.5

Question = tuple[str, str, str]


def _in_background(work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        try:
            work()
        finally:
            connections.close_all()

    thread = threading.Thread(target=run, name="agentspaces-authorizer", daemon=True)
    thread.start()
    return thread


class Answers:
    """A worker reviews them on a thread. Any other process lets them lapse, and asks when it needs one."""

    def __init__(self, authorizer: Authorizer) -> None:
        self._authorizer = authorizer
        self.current: dict[Question, Verdict] = {}
        self._last: dict[Question, Verdict] = {}
        self._asking: dict[Question, tuple[Future[Verdict], float]] = {}
        self._refreshing: threading.Thread | None = None
        self._refresh_at = 0.0
        self._reviewed_in: int | None = None  # A process id, as a forked child has no reviewer.

    def set_reviewed(self, reviewed: bool) -> None:
        self._reviewed_in, self._asking = os.getpid() if reviewed else None, {}

    def age(self) -> None:
        """Called whenever the other rules are read."""
        if self._reviewed_in != os.getpid():
            self.current = {}
        idle = not (self._refreshing and self._refreshing.is_alive())
        if idle and hasattr(self._authorizer, "refresh") and time.monotonic() > self._refresh_at:
            self._refresh_at = time.monotonic() + FRESH_FOR / 2
            self._refreshing = _in_background(self._refresh)

    def ask(self, question: Question) -> Verdict:
        if self._reviewed_in != os.getpid():
            return self._consult(question)
        future, asked_at = self._asking.get(question, (None, 0.0))
        now = time.monotonic()
        if not future or (future.done() and (not future.exception() or now > asked_at + FRESH_FOR)):
            future, asked_at = self._asking[question] = Future(), now
            _in_background(partial(self._answer, question, future))
        try:
            if error := future.exception(max(asked_at + PATIENCE - now, 0)):
                raise Undecided(str(error))
        except TimeoutError:
            return self._last_or_undecided(question, "it has not answered yet")
        return future.result()

    def review(self, still_open: Callable[[Question], bool]) -> bool:
        """Asks everything again. True if an answer has changed."""
        changed = False
        for question in list(self._last):
            before = self.current.get(question)
            if still_open(question):
                with suppress(Undecided):
                    self._consult(question)
            else:
                self._withdraw(question)
            changed |= self.current.get(question) != before
        return changed

    def _refresh(self) -> None:
        try:
            self._authorizer.refresh()  # type: ignore[attr-defined]
        except Exception as error:
            report(f"The authorizer could not refresh: {error!r}")

    def _answer(self, question: Question, future: Future[Verdict]) -> None:
        try:
            future.set_result(self._consult(question))
        except BaseException as error:
            future.set_exception(error)

    def _consult(self, question: Question) -> Verdict:
        who, operation, scope = question
        peer, _, agent = who.partition("/")
        if len(self._last) + len(self._asking) >= MOST_REMEMBERED:  # Writers choose their agents' names.
            self.current, self._last, self._asking = {}, {}, {}
        try:
            allowed = bool(self._authorizer.permits(peer, agent or None, operation, scope))
            said = "permits" if allowed else "refuses"
            verdict = Verdict(allowed, f"the authorizer {said} {who} {operation} on {scope!r}")
        except Undecided as error:
            self._withdraw(question)
            report(str(undecided := _undecided(question, str(error))))
            raise undecided from None
        except Exception as error:
            report(f"The authorizer failed: {error!r}")
            verdict = self._last_or_undecided(question, f"it raised {type(error).__name__}")
        self.current[question] = self._last[question] = verdict
        return verdict

    def _withdraw(self, question: Question) -> None:
        self._last.pop(question, None)
        self.current.pop(question, None)

    def _last_or_undecided(self, question: Question, why: str) -> Verdict:
        if verdict := self._last.get(question):
            return verdict
        raise _undecided(question, why) from None


def _undecided(question: Question, why: str) -> Undecided:
    who, operation, scope = question
    return Undecided(f"The authorizer cannot say whether {who} may {operation} on {scope!r}: {why}.")

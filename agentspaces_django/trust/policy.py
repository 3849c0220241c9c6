"""Who may do what, by the rules as they were at one moment. Asking makes no query."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ..conf import extension, settings
from ..exceptions import Undecided
from ..models import Admission, Operation
from ..space.keyring import Verdict

logger = logging.getLogger(__name__)

MOST_REMEMBERED = 4096

Question = tuple[str, str, str]


class Granted(NamedTuple):
    """A grant that has not expired."""

    subject: str
    operation: str
    scope: str
    leased: bool


@dataclass(eq=False)
class Policy:
    peer: str
    barred: Mapping[str, str | None]  # For each peer, why it may do nothing, or None if it is active.
    admissions: Mapping[str, str]
    grants: list[Granted]
    allowlist: Mapping[tuple[str, str], bool]
    paused: frozenset[tuple[str, str]]
    _by_rules: dict[Question, Verdict] = field(default_factory=dict)
    _by_authorizer: dict[Question, Verdict] = field(default_factory=dict)

    def decided(self, who: str, operation: str, scope: str) -> Verdict | None:
        question = who, operation, scope
        verdict = self._by_rules.get(question) or self._by_authorizer.get(question)
        if verdict is None and (verdict := self._judge(*question)):
            _remember(self._by_rules, question, verdict)
        return verdict

    def decide(self, who: str, operation: str, scope: str) -> Verdict:
        if (verdict := self.decided(who, operation, scope)) is None:
            verdict = _ask(who, operation, scope)
            _remember(self._by_authorizer, (who, operation, scope), verdict)
        return verdict

    def review(self, earlier: "Policy") -> bool:
        """Asks the authorizer again all that `earlier` has asked it. True if an answer has changed."""
        changed = False
        for question, before in list(earlier._by_authorizer.items()):
            if self._judge(*question) is None:
                try:
                    verdict = _ask(*question)
                except Undecided:
                    verdict = before
                self._by_authorizer[question] = verdict
                changed |= verdict != before
        return changed

    def lists(self, surface: str, name: str) -> bool:
        """Whether an agent, as `peer/agent`, or a model is on a surface's allowlist."""
        names = (name, f"{name.partition('/')[0]}/*", "*")
        rows = [self.allowlist[surface, each] for each in names if (surface, each) in self.allowlist]
        return bool(rows) and all(rows)

    def pauses(self, agent: str, space: str) -> bool:
        return bool(self.paused) and any((a, s) in self.paused for a in (agent, "") for s in (space, ""))

    def _judge(self, who: str, operation: str, scope: str) -> Verdict | None:
        """None if it is for the authorizer to say."""
        peer = who.partition("/")[0]
        if barred := self.barred.get(peer, f"there is no peer {peer!r}"):
            return Verdict(False, barred)
        if operation not in (Operation.WRITE, Operation.TAKE):
            if peer == self.peer:
                return Verdict(True, "a peer trusts its own agents")
            verdict = self._by_grants(who, operation, scope, leased=False)
            return verdict if verdict.allowed or not settings().authorizer else None
        admission = self.admissions.get(scope, Admission.GROUP)
        if admission == Admission.GROUP:
            return Verdict(True, f"space {scope!r} admits every active peer")
        if admission != Admission.AUTHORIZER:
            return self._by_grants(who, operation, scope, leased=admission == Admission.CREDENTIAL)
        if not settings().authorizer:
            return Verdict(False, f"space {scope!r} is left to an authorizer, and AUTHORIZER names none")
        return None

    def _by_grants(self, who: str, operation: str, scope: str, *, leased: bool) -> Verdict:
        subjects = who, who.partition("/")[0]
        found = [
            g
            for g in self.grants
            if g.subject in subjects and g.operation == operation and g.scope in (scope, "*")
        ]
        for grant in found:
            if grant.leased or not leased:
                return Verdict(True, f"{grant.subject} has a {operation} grant for {grant.scope!r}")
        if found:
            return Verdict(
                False, f"space {scope!r} counts only grants that expire, and that of {who} does not"
            )
        return Verdict(False, f"{who} has no current {operation} grant for {scope!r}")


def _remember(verdicts: dict[Question, Verdict], question: Question, verdict: Verdict) -> None:
    if len(verdicts) >= MOST_REMEMBERED:  # Writers choose their agents' names.
        verdicts.clear()
    verdicts[question] = verdict


def _ask(who: str, operation: str, scope: str) -> Verdict:
    peer, _, agent = who.partition("/")
    try:
        allowed = bool(extension(settings().authorizer).permits(peer, agent or None, operation, scope))
    except Exception as error:
        report_once(f"The authorizer failed: {error!r}")
        raise Undecided(
            f"The authorizer could not say whether {who} may {operation} on {scope!r}."
        ) from error
    return Verdict(
        allowed, f"the authorizer {'permits' if allowed else 'refuses'} {who} {operation} on {scope!r}"
    )


@lru_cache(maxsize=16)
def report_once(problem: str) -> None:
    """For what would otherwise be logged every second."""
    logger.error("%s", problem)

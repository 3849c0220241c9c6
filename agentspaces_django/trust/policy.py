"""Who may do what, by the rules as they were at one moment. Asking makes no query."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..conf import settings
from ..models import Admission, Budget, Operation, Price
from ..space.verdicts import WRITE, Verdict
from .answers import MOST_REMEMBERED, Answers, Question


class Granted(NamedTuple):
    """A grant that has not expired."""

    subject: str
    operation: str
    scope: str
    expires: float | None


@dataclass(eq=False)
class Policy:
    peer: str
    barred: Mapping[str, str | None]  # For each peer, why it may do nothing, or None if it is active.
    admissions: Mapping[str, str]
    grants: list[Granted]
    allowlist: Mapping[tuple[str, str], bool]
    paused: frozenset[tuple[str, str]]
    drained: frozenset[str]  # Node ids.
    answers: Answers | None = None  # Those of the authorizer, if there is one.
    prices: Sequence[Price] = ()
    budgets: Sequence[Budget] = ()
    _by_rules: dict[Question, Verdict | None] = field(default_factory=dict, init=False)

    def decided(self, who: str, operation: str, scope: str) -> Verdict | None:
        question = who, operation, scope
        try:
            verdict = self._by_rules[question]
        except KeyError:
            if len(self._by_rules) >= MOST_REMEMBERED:  # Writers choose their agents' names.
                self._by_rules.clear()
            verdict = self._by_rules[question] = self.judge(*question)
        return verdict or (self.answers.current.get(question) if self.answers else None)

    def decide(self, who: str, operation: str, scope: str) -> Verdict:
        """Raises Undecided if it is for the authorizer to say, and that cannot."""
        return self.decided(who, operation, scope) or self.reconsider(who, operation, scope)

    def reconsider(self, who: str, operation: str, scope: str) -> Verdict:
        if verdict := self.judge(who, operation, scope):
            return verdict
        assert self.answers
        return self.answers.ask((who, operation, scope))

    def review(self) -> bool:
        """Asks the authorizer again all that is still for it to say. True if an answer has changed."""
        return bool(self.answers and self.answers.review(lambda question: not self.judge(*question)))

    def without_expired(self) -> "Policy":
        """Itself, unless a grant has expired since it was read."""
        grants = [each for each in self.grants if each.expires is None or each.expires > time.time()]
        return self if len(grants) == len(self.grants) else replace(self, grants=grants)

    def lists(self, surface: str, name: str) -> bool:
        """Whether an agent, as `peer/agent`, or a model is on a surface's allowlist."""
        names = (name, f"{name.partition('/')[0]}/*", "*")
        rows = [self.allowlist[surface, each] for each in names if (surface, each) in self.allowlist]
        return bool(rows) and all(rows)

    def names(self, who: str, operation: str, scope: str) -> bool:
        """Whether a grant is for exactly `who`, and not just for its peer."""
        return any(
            (g.subject, g.operation) == (who, operation) and g.scope in (scope, "*") for g in self.grants
        )

    def pauses(self, agent: str, space: str) -> bool:
        if not self.paused:
            return False
        matching, conf = {(a, s) for a in (agent, "") for s in (space, "")}, settings()
        if space in (conf.model_server.space, conf.model_client.space) and space not in conf.spaces:
            matching.discard(("", ""))  # What a paused fleet still holds needs models to finish.
        return not matching.isdisjoint(self.paused)

    def judge(self, who: str, operation: str, scope: str) -> Verdict | None:
        """What holds for as long as these rules do, or None if it is for the authorizer to say."""
        peer = who.partition("/")[0]
        if barred := self.barred.get(peer, f"there is no peer {peer!r}"):
            return Verdict(False, barred)
        if operation not in (Operation.WRITE, Operation.TAKE, Operation.VOTE):
            if peer == self.peer:
                return Verdict(True, "a peer trusts its own agents")
            verdict = self._by_grants(who, operation, scope, leased=False)
            return verdict if verdict.allowed or not self.answers else None
        admission = self.admissions.get(scope, Admission.GROUP)
        if admission == Admission.GROUP:
            return Verdict(True, f"space {scope!r} admits every active peer")
        if admission != Admission.AUTHORIZER:
            leased = admission == Admission.CREDENTIAL
            if (
                operation == Operation.VOTE
                and (writes := self._by_grants(who, WRITE, scope, leased=leased)).allowed
            ):
                return writes
            return self._by_grants(who, operation, scope, leased=leased)
        if not self.answers:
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
            if grant.expires or not leased:
                return Verdict(True, f"{grant.subject} has a {operation} grant for {grant.scope!r}")
        if found:
            return Verdict(
                False, f"space {scope!r} counts only grants that expire, and that of {who} does not"
            )
        return Verdict(False, f"{who} has no current {operation} grant for {scope!r}")

"""Which budgets bind a call, and the counter in Redis for each."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..conf import settings
from ..exceptions import BudgetExceeded
from ..models import Budget
from ..space.keyring import Keyring
from ..space.store import Store
from ..trust.policy import Policy
from . import periods, totals
from .prices import scaled
from .records import Attribution

# Counters hold money in billionths, which leaves a 64-bit integer room for any currency.
BILLION = 10**9

# A budget that has no period is tried again this often, besides whenever the budgets change.
RECHECK = 3600.0


def billionths(trillionths: int) -> int:
    return min(-(-trillionths // 1000), 10**17)


class Allowance(NamedTuple):
    """One budget, for one subject, in one period."""

    budget: Budget
    subject: str
    start: int | None
    end: int | None

    @classmethod
    def at(cls, budget: Budget, subject: str, now: float) -> "Allowance":
        if budget.period == Budget.Period.TOTAL or budget.scope == Budget.Scope.TREE:
            return cls(budget, subject, None, None)
        return cls(budget, subject, *periods.bounds(budget.period, now))

    @property
    def in_money(self) -> bool:
        return self.budget.unit == Budget.Unit.MONEY

    @property
    def limit(self) -> int:
        return scaled(self.budget.amount, BILLION if self.in_money else 1)

    @property
    def starts_empty(self) -> bool:
        """Asking the database what each new task tree has spent would put a query in every task."""
        return self.budget.scope == Budget.Scope.TREE and not self.budget.subject

    def counter(self, keyring: Keyring) -> str:
        budget = self.budget
        name = f"{budget.pk} {budget.scope} {budget.unit} {budget.period} {self.start} {self.subject}"
        return keyring.digest(b"budget", name.encode(errors="replace"))

    def life(self, now: float) -> int:
        """How long its counter stays, in milliseconds."""
        return round((self.end - now + 3600 if self.end else settings().retention.results) * 1000)

    async def used(self, store: Store) -> int:
        """What the recorded calls come to. A new counter starts from this."""
        filters = {self.budget.scope: self.subject} if self.subject else {}
        usage = await totals.read(store, totals.Question(filters, self.start, self.end))
        return billionths(scaled(usage.cost, 10**12)) if self.in_money else usage.total_tokens

    def exceeded(self, model: str, now: float) -> BudgetExceeded:
        message = f"A call of {model!r} does not fit in what is left of the {self.budget}."
        if self.end:
            renewal = f"{periods.moment(self.end):%Y-%m-%d %H:%M %Z}"
            return BudgetExceeded(f"{message} It starts afresh at {renewal}.", self.end - now)
        wait = None if self.budget.scope == Budget.Scope.TREE else RECHECK
        return BudgetExceeded(f"{message} Raise it under Budgets in the admin.", wait)


@lru_cache(maxsize=2)
def _by_subject(policy: Policy) -> dict[tuple[str, str], list[Budget]]:
    found = defaultdict(list)
    for budget in policy.budgets:
        found[budget.scope, budget.subject].append(budget)
    return dict(found)


def binding(policy: Policy, scope: str, subject: str) -> Sequence[Budget]:
    """A subject's own budget takes the place of the one for each, if unit and period are the same."""
    budgets = _by_subject(policy)
    own = budgets.get((scope, subject), [])
    replaced = {(each.unit, each.period) for each in own}
    return own + [each for each in budgets.get((scope, ""), []) if (each.unit, each.period) not in replaced]


def allowances(policy: Policy, who: Attribution, now: float) -> list[Allowance]:
    # A tree comes first: once its budget is spent, waiting for another is in vain.
    subjects = {"tree": who.tree, "group": "", "agent": who.agent, "owner": who.owner}
    return [
        Allowance.at(budget, subject, now)
        for scope, subject in subjects.items()
        if subject or scope == "group"
        for budget in binding(policy, scope, subject)
    ]

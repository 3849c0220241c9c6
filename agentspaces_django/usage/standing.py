"""How the budgets stand now, for operators."""

import time
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from ..models import Budget
from ..space.batcher import batches
from ..space.listing import Described, describe
from ..space.store import Store
from ..trust.keys import policy_of
from . import periods, totals
from .budgets import Allowance, binding
from .records import money

MOST_PARKED = 20


class Standing(NamedTuple):
    budget: Budget
    subject: str  # For a budget that each has, the one who has used the most.
    spent: Decimal
    held: Decimal  # By calls in flight.
    renews: datetime | None

    @property
    def percent(self) -> int:
        return min(int(100 * self.spent / self.budget.amount), 100) if self.budget.amount else 100


async def _subject(store: Store, allowance: Allowance) -> str:
    budget = allowance.budget
    if budget.subject or budget.scope == Budget.Scope.GROUP:
        return budget.subject
    # Trees are too many to go through, so the latest stand for them.
    since = time.time() - 3600 if allowance.starts_empty else allowance.start
    used = await totals.read(store, totals.Question({}, since, allowance.end, (budget.scope,)))
    policy = policy_of(store.keyring.trust)
    bound = {
        name: each.cost if allowance.in_money else each.total_tokens
        for name, each in used.breakdown.items()
        if name and budget in binding(policy, budget.scope, name)
    }
    return str(max(bound, key=bound.__getitem__, default=""))


async def standings(store: Store, budgets: Sequence[Budget]) -> list[Standing]:
    now = time.time()
    allowances = [
        Allowance.at(each, await _subject(store, Allowance.at(each, "", now)), now) for each in budgets
    ]
    counts = []
    for batch in batches([each.counter(store.keyring) for each in allowances]):
        counts += (await store.link.call("usage_standing", {"counters": batch, "limit": 1}))[0]
    found = []
    for each, (spent, held) in zip(allowances, counts, strict=True):
        if spent is None and (each.subject or each.budget.scope == Budget.Scope.GROUP):
            spent = await each.used(store)
        amounts = (
            money(int(n or 0) * 1000) if each.in_money else Decimal(int(n or 0)) for n in (spent, held)
        )
        renews = periods.moment(each.end) if each.end else None
        found.append(Standing(each.budget, each.subject, next(amounts), next(amounts), renews))
    return found


async def parked(store: Store) -> tuple[int, list[Described]]:
    """How many tasks wait for a budget, and those that have waited longest."""
    _, count, ids = await store.link.call("usage_standing", {"counters": [], "limit": MOST_PARKED})
    described = await describe(store, [each.decode(errors="replace") for each in ids])
    tasks = [each for each in described if (each.state, each.cause) == ("delayed", "parked")]
    return count - len(ids) + len(tasks), tasks

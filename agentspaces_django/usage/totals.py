"""Totals and breakdowns: the rollups, and the calls that have yet to reach them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Max, Sum

from ..space.store import Store
from . import log, periods, rollups
from .records import Logged, money
from .rollups import COUNTS, NAMES

PERIODS = ("hour", "day", "week", "month")
BREAKDOWNS = (*NAMES, *PERIODS)


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0  # Including the cached ones.
    output_tokens: int = 0  # Including those for reasoning.
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    estimated_calls: int = 0  # Their tokens are in the totals, but the provider did not report them.
    unpriced_calls: int = 0  # They add nothing to the cost.
    cost: Decimal = Decimal(0)
    # With `by`, the parts. A key is a name or the start of a period, or for several `by` a tuple of those.
    breakdown: Mapping[Any, "Usage"] = field(default_factory=dict)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Question(NamedTuple):
    filters: Mapping[str, str]
    since: float | None = None  # An hour counts if it overlaps the range.
    until: float | None = None
    by: tuple[str, ...] = ()

    @property
    def of_trees(self) -> bool:
        return "tree" in self.by or bool(self.filters.get("tree"))

    def wants(self, row: Mapping[str, Any]) -> bool:
        return (
            all(row[name] == value for name, value in self.filters.items())
            and (self.since is None or row["hour"] > self.since - 3600)
            and (self.until is None or row["hour"] < self.until)
            and bool(row["tree"] or not self.of_trees)
        )

    def key(self, row: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(periods.bounds(by, row["hour"])[0] if by in PERIODS else row[by] for by in self.by)


def _stored(question: Question) -> list[Mapping[str, Any]]:
    found = rollups.rows().filter(**question.filters)
    found = found.exclude(tree="") if question.of_trees else found.filter(tree="")
    if question.since is not None:
        found = found.filter(hour__gt=int(question.since) - 3600)
    if question.until is not None:
        found = found.filter(hour__lt=question.until)
    columns = dict.fromkeys("hour" if by in PERIODS else by for by in question.by)
    sums = {f"all_{name}": Sum(name) for name in COUNTS}
    return list(found.values("group", *columns).annotate(last=Max("position"), **sums))


def _usage(counts: list[int], breakdown: Mapping[Any, Usage]) -> Usage:
    named = dict(zip(COUNTS, counts, strict=True))
    cost = money(named.pop("millionths") * 10**6 + named.pop("trillionths"))
    return Usage(**named, cost=cost, breakdown=breakdown)


async def read(store: Store, question: Question) -> Usage:
    # The log is read first, as a call leaves it only after reaching the database. The rows then say how
    # far they go, so a call that is moved meanwhile counts once.
    waiting: list[Logged] = []
    async for page in log.pages(store, await store.face.sync(rollups.position)):
        waiting += page.calls
    stored = await store.face.sync(_stored, question)
    parts = [(question.key(row), [int(row[f"all_{name}"]) for name in COUNTS]) for row in stored]
    last = max((row["last"] for row in stored), default=0)
    for call in waiting:
        row = {**rollups.names_of(call), "hour": periods.bounds("hour", call.at)[0]}
        if call.position > last and question.wants(row):
            parts.append((question.key(row), list(rollups.counts_of(call))))
    whole, sums = [0] * len(COUNTS), dict[tuple[Any, ...], list[int]]()
    for key, counts in parts:
        for total in (whole, sums.setdefault(key, [0] * len(COUNTS))):
            total[:] = map(sum, zip(total, counts, strict=True))
    keys = sorted(sums) if question.by else []
    return _usage(whole, {_public(key, question.by): _usage(sums[key], {}) for key in keys})


def _public(key: tuple[Any, ...], by: tuple[str, ...]) -> Any:
    parts = [periods.moment(part) if name in PERIODS else part for name, part in zip(by, key, strict=True)]
    return parts[0] if len(parts) == 1 else tuple(parts)

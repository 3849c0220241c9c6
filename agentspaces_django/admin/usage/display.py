"""Amounts, names and charts as the usage pages show them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.utils.html import format_html
from django.utils.safestring import SafeString

from ...conf import settings
from ...models import Budget
from ...usage import periods

if TYPE_CHECKING:
    from ...usage.standing import Standing
    from ...usage.totals import Usage


def cost(amount: Decimal) -> str:
    """Cents, or for less than a unit the first three digits that matter."""
    places = 2 if amount >= 1 or not amount else 2 - amount.adjusted()
    return f"{amount:,.{places}f}"


def owner_names(owners: Iterable[str]) -> dict[str, str]:
    """An owner that is no user, or no longer one, keeps its id."""
    users: Any = get_user_model()
    names, keys = {each: each for each in owners}, []
    for each in names:
        with suppress(ValidationError):
            keys.append(users._meta.pk.clean(each, None))
    return names | {str(each.pk): each.get_username() for each in users._default_manager.filter(pk__in=keys)}


def progress(standing: Standing) -> SafeString:
    budget, subject = standing.budget, standing.subject
    spent = cost(standing.spent) if budget.unit == Budget.Unit.MONEY else f"{standing.spent:,f}"
    if subject and budget.scope == Budget.Scope.OWNER:
        subject = owner_names([subject])[subject]
    return format_html(
        '<meter min="0" max="100" low="80" high="95" optimum="0" value="{}"></meter> {}{}',
        standing.percent,
        spent,
        f" by {subject}, the most" if subject and not budget.subject else "",
    )


class Bar(NamedTuple):
    start: str
    title: str
    x: str  # Places and sizes are percentages, as text, which templates do not localise.
    parts: list[tuple[str, str, str]]  # The class, top and height of each.


class Chart(NamedTuple):
    title: str
    peak: str
    width: str
    bars: list[Bar]
    legend: list[str]


def charts(parts: Mapping[datetime, Usage], period: str, since: float, until: float) -> list[Chart]:
    """Tokens and, if anything cost money, cost: a bar for every period, used or not."""
    from ...usage.totals import Usage  # Admin autodiscovery imports this module.

    by_start, series, at = {int(start.timestamp()): each for start, each in parts.items()}, [], since
    while at < until:
        start, at = periods.bounds(period, at)
        label = f"{periods.moment(start):{'%d %b, %H:%M' if period == 'hour' else '%d %b %Y'}}"
        series.append((label, by_start.get(start, Usage())))
    tokens = [
        {
            "input": each.input_tokens - each.cached_tokens,
            "cached": each.cached_tokens,
            "output": each.output_tokens,
        }
        for _, each in series
    ]
    found = [_chart(f"Tokens by {period}", series, tokens, "{:,}".format)]
    if any(each.cost for _, each in series):
        costs = [{"cost": each.cost} for _, each in series]
        found.append(_chart(f"Cost by {period}, in {settings().usage.currency}", series, costs, cost))
    return found


def _chart(title: str, series: list[tuple[str, Usage]], stacks: list[Any], worded: Any) -> Chart:
    peak, step, bars = max(sum(stack.values()) for stack in stacks), 100 / len(stacks), []
    for index, ((label, _), stack) in enumerate(zip(series, stacks, strict=True)):
        top, parts = 100.0, []
        for name, value in stack.items():
            if value:
                height = max(float(97 * value / peak), 1)  # A little among a lot is still visible.
                top -= height
                parts.append((name, f"{top:.2f}", f"{height:.2f}"))
        said = ", ".join(f"{name} {worded(value)}" for name, value in stack.items())
        bars.append(Bar(label, f"{label}: {said}", f"{(index + 0.1) * step:.2f}", parts))
    return Chart(
        title, worded(peak), f"{0.8 * step:.2f}", bars, list(stacks[0]) if len(stacks[0]) > 1 else []
    )

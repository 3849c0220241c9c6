"""The console's usage page, its export, and its panel on the overview."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest

from ...conf import settings
from ...exceptions import InvalidInput, choices
from ...group import connect
from ...space.faces import BLOCKING, block
from ...space.store import Store
from ...trust.keys import policy_of
from ...usage import periods, tables
from ...usage.public import usage
from ...usage.rollups import NAMES
from ...usage.standing import parked, standings
from ...usage.totals import Usage
from ..console import live, panel
from ..console.reading import Reading, read
from ..pages import can, render, url
from ..tasks import rows
from . import display

PERMISSION = "view_usagerollup"
MOST_ROWS = 100
MOST_BUDGETS = 20

# The panel is asked for every second, by every open tab.
SHARED_FOR = 5

# For each: its title, the period of one bar, and the number of bars.
RANGES = {
    "24h": ("24 hours", "hour", 24),
    "7d": ("7 days", "day", 7),
    "30d": ("30 days", "day", 30),
    "12m": ("12 months", "month", 12),
}

Context = dict[str, Any]


def _template(name: str) -> str:
    return f"admin/agentspaces_django/usage/{name}.html"


class _Choice:
    """What a query string asks to see."""

    def __init__(self, query: Mapping[str, Any]) -> None:
        self.range, self.by = query.get("range") or "30d", query.get("by") or "model"
        for said, known in ((self.range, RANGES), (self.by, NAMES)):
            if said not in known:
                raise InvalidInput(f"Usage cannot be shown for {said!r:.50}. {choices(said, known)}")
        self.filters = {name: query[name] for name in NAMES if query.get(name)}
        _, self.period, bars = RANGES[self.range]
        self.since = self.now = int(time.time()) + 1
        for _ in range(bars):
            self.since = periods.bounds(self.period, self.since - 1)[0]

    def usage(self, *by: str) -> Usage:
        return usage(since=periods.moment(self.since), by=by, **self.filters)

    def query(self, **changes: str) -> str:
        said = {"range": self.range, "by": self.by, **self.filters, **changes}
        return urlencode({name: value for name, value in said.items() if value})

    def summary(self) -> Context:
        used = self.usage(self.period)
        return {
            "used": used,
            "cost": display.cost(used.cost),
            "currency": settings().usage.currency,
            "charts": used.calls and display.charts(used.breakdown, self.period, self.since, self.now),
        }


def _parts(choice: _Choice) -> Context:
    parts = sorted(
        choice.usage(choice.by).breakdown.items(), key=lambda it: (-it[1].cost, -it[1].total_tokens)
    )
    shown = parts[:MOST_ROWS]
    labels = display.owner_names(name for name, _ in shown if name) if choice.by == "owner" else {}
    narrower = "model" if choice.by != "model" else "agent"
    return {
        "parts": [
            {
                "name": labels.get(name, name),
                "query": choice.query(**{choice.by: name, "by": narrower}),
                "used": each,
                "cost": display.cost(each.cost),
            }
            for name, each in shown
        ],
        "hidden": len(parts) - len(shown),
    }


def _budgets(store: Store) -> list[Context]:
    budgets = sorted(policy_of(store.keyring.trust).budgets, key=lambda each: bool(each.subject))
    return [
        {"name": str(each.budget).removeprefix("budget of "), "progress": display.progress(each), "it": each}
        for each in block(standings(store, budgets[:MOST_BUDGETS]))
    ]


def _parked(store: Store, user: Any) -> Context:
    count, tasks = block(parked(store))
    private = can(user, PERMISSION) or can(user, "read_payloads")
    return {
        "parked_count": count,
        "parked": [
            {
                "task": each,
                "why": rows.failure(each, each.cause, each.error, private=private).reason,
                "due": periods.moment(each.due // 10**6),
            }
            for each in tasks
        ],
    }


def usage_page(request: HttpRequest) -> HttpResponse:
    try:
        choice = _Choice(request.GET)
        context = choice.summary() | _parts(choice)
    except InvalidInput as error:
        return render(request, "page.html", {"title": "Usage", "problem": error}, 400)
    store = block(connect(BLOCKING))
    context |= _parked(store, request.user) | {
        "title": "Usage",
        "choice": choice,
        "ranges": {name: title for name, (title, *_) in RANGES.items()},
        "names": NAMES,
        "filters": [(name, value, choice.query(**{name: ""})) for name, value in choice.filters.items()],
        "budgets": _budgets(store),
        "may_price": can(request.user, "add_price"),
    }
    return render(request, "usage/page.html", context)


def export(request: HttpRequest) -> HttpResponse:
    try:
        choice = _Choice(request.GET)
        by = choice.period, choice.by
        text = tables.as_csv(choice.usage(*by), by)
    except InvalidInput as error:
        return HttpResponseBadRequest(str(error), content_type="text/plain; charset=utf-8")
    # Without the byte order mark, Excel would not read it as UTF-8.
    response = HttpResponse(f"\ufeff{text}", content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = f'attachment; filename="usage-{choice.range}-by-{choice.by}.csv"'
    return response


@panel("parked", order=6)
def parked_notice(user: Any) -> str:
    reading = read()
    if not isinstance(reading, Reading):
        return ""
    if "parked" not in reading.drawn:
        count, _ = block(parked(block(connect(BLOCKING))))
        context = {"count": count, "url": url("usage")}
        reading.drawn["parked"] = live.html(_template("notice"), context) if count else ""
    return reading.drawn["parked"]


@panel("usage", "Model usage in 24 hours", order=45, permission=PERMISSION)
def usage_panel(user: Any) -> str:
    if not isinstance(read(), Reading):
        return ""
    return _drawn(block(connect(BLOCKING)), int(time.monotonic() // SHARED_FOR))


@lru_cache(maxsize=1)
def _drawn(store: Store, moment: int) -> str:
    context = _Choice({"range": "24h"}).summary()
    return live.html(_template("panel"), context) if context["used"].calls else ""

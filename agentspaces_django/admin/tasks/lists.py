"""The list of tasks."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ...agents.cards import Card
from ...conf import settings
from ...space import listing
from ...space.events import ENDINGS
from ...space.faces import block
from ...space.listing import Query, Source
from ..console import live
from ..pages import render, url
from . import display, rows

PAGE_SIZE = 50
GLANCE = 10  # Rows of each section, when all three are shown.

SECTIONS: dict[Source, str] = {"running": "Running", "waiting": "Waiting", "ended": "Recently ended"}
STATES = (*SECTIONS, *sorted(ENDINGS))


def _filters(given: Mapping[str, Any]) -> dict[str, str]:
    found = {name: display.clip(given.get(name, ""), 500).strip() for name in ("space", "type", "agent")}
    state = "waiting" if given.get("state") == "queued" else given.get("state", "")
    found["state"] = state if state in STATES else ""
    return {name: value for name, value in found.items() if value}


def _cards() -> dict[str, Card]:
    cards = rows.directory().remembered
    return cards.by_agent | cards.built_in


def _query(filters: dict[str, str]) -> Query:
    agent, state = filters.get("agent", ""), filters.get("state", "")
    type_name, cards = filters.get("type", ""), _cards().values()
    if agent:
        lanes = [lane for card in cards if agent in (card.agent, card.name) for lane in card.lanes]
    else:
        lanes = [lane for card in cards for lane in card.lanes if lane.type == type_name]
    return Query(filters.get("space", ""), type_name, state * (state in ENDINGS), agent, lanes)


def _section(source: Source, filters: dict[str, str], cursor: int) -> dict[str, Any]:
    store, alone = rows.store(), "state" in filters
    found = block(listing.find(store, source, _query(filters), cursor, PAGE_SIZE if alone else GLANCE))
    following = filters | {"cursor": str(found.cursor)} if alone else filters | {"state": source}
    return {
        "source": source,
        "title": SECTIONS[source],
        "rows": rows.rows(block(listing.describe(store, found.ids))),
        "partial": found.partial,
        "next": found.cursor and urlencode(following),
        "first": cursor and urlencode(filters),
    }


@live.fragment("tasks")
def table(user: Any, params: dict[str, str]) -> str:
    filters = _filters(params)
    state = filters.get("state")
    cursor = display.whole_number(params.get("cursor")) if state else 0
    shown = [each for each in SECTIONS if state in (None, each) or (each == "ended" and state in ENDINGS)]
    context = {
        "sections": [_section(each, filters, cursor) for each in shown],
        "alone": bool(state),
        "filtered": bool(filters.keys() - {"state"}) or state in ENDINGS,
        "most": f"{listing.MOST_EXAMINED:,}",
    }
    return live.html("admin/agentspaces_django/tasks/list_live.html", context)


def tasks(request: HttpRequest) -> HttpResponse:
    sought = request.GET.get("id", "").strip().lower()
    if listing.ID.fullmatch(sought):
        return redirect(url("task", sought, site=request.current_app))
    filters, cards = _filters(request.GET), _cards()
    skills = [skill for card in cards.values() for skill in card.skills + card.duties]
    known = {
        "space": {*settings().spaces, *(each.space for each in skills)},
        "type": {each.type for each in skills},
        "agent": set(cards),
    }
    options = {name: sorted(values | {filters.get(name, "")} - {""}) for name, values in known.items()}
    cursor = display.whole_number(request.GET.get("cursor"))
    context = {
        "title": "Tasks",
        "selects": [
            {
                "name": name,
                "options": [(each, each.replace(">", " for ")) for each in values],
                "chosen": filters.get(name),
            }
            for name, values in (options | {"state": list(STATES)}).items()
        ],
        "filtered": bool(filters),
        "sought": sought[:100],
        "table": live.embed(request, "tasks", filters | {"cursor": str(cursor)}),
    }
    return render(request, "tasks/list.html", context)

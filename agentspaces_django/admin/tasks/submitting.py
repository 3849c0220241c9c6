"""The form that submits a task to an agent."""

import hashlib
import json
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ... import fleet
from ...agents.cards import Card, Skill, card_of
from ...agents.directory import Cards
from ...agents.registry import registry
from ...exceptions import FleetError, InvalidInput
from ...space.envelope import new_id
from ..pages import record, render, url
from . import rows
from .schema_form import SchemaForm


def _send(request: HttpRequest, card: Card, skill: Skill, entry: Any) -> fleet.Task:
    if not isinstance(entry, dict):
        raise InvalidInput("The input must be a JSON object.")
    if not skill.filter.matches_payload(payload := skill.encode(entry)):
        raise InvalidInput(f"This handler takes only entries where {' and '.join(skill.where)}.")
    # A double click, or a reload, finds the first task.
    said = json.dumps([request.POST.get("nonce") or new_id(), card.agent, skill.method]).encode()
    return fleet.submit(
        entry,
        to=card.agent,
        type=skill.type,
        space=skill.space,
        tags={name: value or "" for name, value in skill.tags.items()},
        owner=request.user,
        key=f"console:{hashlib.sha256(said + payload).hexdigest()}",
    )


def submit(request: HttpRequest) -> HttpResponse:
    view = rows.directory()
    # The order is that in which a submit looks for the agent.
    local = map(card_of, registry().agents.values())
    cards = Cards([*local, *view.live.by_agent.values(), *view.known.by_agent.values()])
    running_first = sorted(cards.by_agent, key=lambda each: (each not in view.live.by_agent, each))
    agent, method = request.GET.get("agent", ""), request.GET.get("handler")
    matching = [each for each in cards.named(agent) if method in (None, each[1].method)]
    context: dict[str, Any] = {
        "title": "Submit a task",
        "choices": [
            {
                "card": card,
                "skill": skill,
                "query": urlencode({"agent": card.agent, "handler": skill.method}),
                "live": card.agent in view.live.by_agent,
                "chosen": (card, skill) in matching[:1],
            }
            for card in map(cards.by_agent.__getitem__, running_first)
            for skill in card.skills
        ],
    }
    if not matching:
        problem = agent and f"There is no agent {agent[:200]!r} with such a handler."
        return render(request, "tasks/submit.html", context | {"problem": problem}, 404 if agent else 200)
    card, skill = matching[0]
    try:
        form = SchemaForm(skill, request.POST if request.method == "POST" else None)
    except (AttributeError, TypeError, LookupError):
        problem = f"The schema on the card of {card.agent} is not valid."
        return render(request, "tasks/submit.html", context | {"problem": problem})
    if form.is_valid():
        try:
            task = _send(request, card, skill, form.entry)
        except FleetError as error:
            form.add_error(None, str(error))
        else:
            record(request, f"Task {task.id}", f"Submitted {skill.type} to {card.agent}.")
            return redirect(url("task", task.id, site=request.current_app))
    context |= {"card": card, "skill": skill, "form": form, "live": card.agent in view.live.by_agent}
    return render(request, "tasks/submit.html", context | {"nonce": request.POST.get("nonce") or new_id()})

"""The console's first page, and its own panels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from itertools import groupby, islice
from typing import Any

from django.http import HttpRequest, HttpResponse

from ...conf import settings
from ...coordination.proposals import CLERK
from ...space.backlogs import Backlog
from ...space.lanes import REACTIONS, Lane
from ...space.listing import split_topic
from ...status import HandlerStatus
from ..pages import can, render
from . import live
from .figures import Figures, age
from .history import MINUTES, Activity
from .panels import embed_all, panel
from .reading import Reading, read

MOST_ROWS = 100

TONES = {"live": "good", "paused": "warn", "draining": "warn", "not permitted": "bad", "down": "bad"}

Context = dict[str, Any]
Gather = Callable[[Reading], Context]


def overview(request: HttpRequest) -> HttpResponse:
    status = 200 if isinstance(read(fresh=True), Reading) else 503
    return render(
        request, "console/overview.html", {"title": "Overview", "panels": embed_all(request)}, status
    )


def _template(name: str) -> str:
    return f"admin/agentspaces_django/console/{name}.html"


def _built_in(name: str, title: str = "", *, order: int) -> Callable[[Gather], Gather]:
    """A panel that is drawn once for each reading, for all users who have the same rights."""

    def add(gather: Gather) -> Gather:
        @panel(name, title, order=order)
        def draw(user: Any) -> str:
            reading = read()
            if not isinstance(reading, Reading):
                return ""
            rights = {
                "may_operate": can(user, "operate"),
                "may_see_peers": can(user, "view_peer") or can(user, "change_peer"),
            }
            if (key := (name, *rights.values())) not in reading.drawn:
                reading.drawn[key] = live.html(
                    _template(name), gather(reading) | rights | {"minutes": MINUTES}
                )
            return reading.drawn[key]

        return gather

    return add


@panel("outage", order=0)
def outage(user: Any) -> str:
    problem = read()
    return "" if isinstance(problem, Reading) else live.html(_template("outage"), {"problem": problem})


def _space_of(topic: str) -> str:
    return topic.partition(":")[0]


def _figures(reading: Reading, counts: Callable[[str], bool]) -> Figures:
    return Figures(
        Backlog.of(backlog for topic, backlog in reading.survey.taken.items() if counts(topic)),
        sum(count for (topic, _), count in reading.survey.running.items() if counts(topic)),
        Activity.of(activity for (topic, _), activity in reading.activity.items() if counts(topic)),
    )


@_built_in("notices", order=5)
def notices(reading: Reading) -> Context:
    survey = reading.survey
    return {
        "pauses": sorted(reading.pauses)[:MOST_ROWS],
        "pending_peers": reading.pending_peers,
        "no_workers": not survey.processes,
        "new": not survey.handlers,
        "sampled": survey.sampled,
    }


@_built_in("headline", order=10)
def headline(reading: Reading) -> Context:
    survey = reading.survey
    figures = _figures(reading, lambda topic: True)
    agents = {each.card.agent for each in survey.handlers if each.state != "retired"}
    return {
        "group": settings().group,
        "paused": ("", "") in reading.pauses,
        "figures": figures,
        "running": max(figures.running, sum(each["takes"] for each in survey.processes)),
        "agents": len(agents),
        "live": len({each.card.agent for each in survey.handlers if each.state == "live"}),
        "processes": len(survey.processes),
        "dead_letters": survey.dead_letters,
        "outbox": reading.outbox,
    }


def _subject(lane: Lane) -> Context:
    """What a handler is given, and the filter that lists that."""
    sources = [
        (split_topic(topic), event) for topic, _, event in (feed.rpartition("#") for feed in lane.feeds)
    ]
    types = [each.type if event == "written" else f"{event} {each.type}" for each, event in sources]
    return {
        "types": ", ".join(types or [lane.type]),
        "spaces": ", ".join(dict.fromkeys(each.space for each, _ in sources)) or lane.space,
        "filter": f"{lane.type}>{lane.name}" if lane.kind in REACTIONS else lane.type,
    }


@_built_in("agents", "Agents", order=20)
def agents(reading: Reading) -> Context:
    def row(handler: HandlerStatus) -> Context:
        key = handler.lane.topic, handler.lane.agent
        activity = reading.activity.get(key) or Activity()
        figures = Figures(handler.backlog, reading.survey.running.get(key, 0), activity)
        return {"status": handler, "tone": TONES.get(handler.state, ""), "figures": figures} | _subject(
            handler.lane
        )

    def matters(handler: HandlerStatus) -> bool:
        """Every worker runs some agents, whether or not the project has a use for them."""
        key = handler.lane.topic, handler.lane.agent
        used = handler.lane.topic in reading.survey.topics or key in reading.activity
        return used or handler.card.name not in (CLERK, "celery") or handler.state == "not permitted"

    every = reading.survey.handlers + list(filter(matters, reading.survey.built_in))
    shown = sorted(every, key=lambda each: (each.state == "retired", -each.backlog.size))[:MOST_ROWS]
    current = {each.card.agent for each in every if each.state != "retired"}
    shown.sort(
        key=lambda each: (
            each.card.agent not in current,
            each.card.built_in,
            each.card.agent,
            each.lane.method,
        )
    )
    return {
        "agents": [
            {
                "card": card,
                "current": card.agent in current,
                "paused": (card.agent, "") in reading.pauses,
                "handlers": list(map(row, handlers)),
            }
            for card, handlers in groupby(shown, lambda each: each.card)
        ],
        "hidden": len(every) - len(shown),
        "peer": settings().peer,
    }


@_built_in("spaces", "Spaces", order=30)
def spaces(reading: Reading) -> Context:
    handlers = Counter(each.lane.space for each in reading.survey.handlers if each.state != "retired")
    busy = [topic for topic, _ in reading.activity] + [
        each for each in reading.survey.topics if each in reading.survey.taken
    ]
    names = sorted({*settings().spaces, *handlers, *map(_space_of, busy)})
    handlers.update(each.lane.space for each in reading.survey.built_in)

    def row(name: str) -> Context:
        return {
            "name": name,
            "handlers": handlers[name],
            "paused": ("", name) in reading.pauses,
            "figures": _figures(reading, lambda topic: _space_of(topic) == name),
        }

    return {"spaces": list(map(row, names[:MOST_ROWS])), "hidden": len(names[MOST_ROWS:])}


@_built_in("workers", "Workers", order=40)
def workers(reading: Reading) -> Context:
    by_node = defaultdict(list)
    for process in sorted(
        reading.survey.processes, key=lambda each: (each["node"], each["node_id"], each["pid"])
    ):
        by_node[process["node_id"]].append(process)

    def row(node_id: str, processes: list[dict[str, Any]]) -> Context:
        takes = sum(each["takes"] for each in processes)
        drained = node_id in reading.drained
        if all(each["stopping"] for each in processes):
            state = "stopping"
        elif drained:
            state = "drained" if not takes and all(each["draining"] for each in processes) else "draining"
        else:
            state = "live"
        return processes[0] | {
            "state": state,
            "drained": drained,
            "takes": takes,
            "pids": [str(each["pid"]) for each in processes],
            "up": age(
                max(reading.survey.time - (each["started"] or reading.survey.time) for each in processes)
            ),
        }

    rows = [row(*each) for each in by_node.items()]
    return {"workers": rows[:MOST_ROWS], "hidden": len(rows[MOST_ROWS:])}


def _entries(reading: Reading, topics: Collection[str]) -> Context:
    rows = [
        split_topic(topic)._asdict()
        | {
            "filter": topic.partition(":")[2],
            "what": reading.survey.kept.get(topic),
            "size": reading.survey.topics[topic].size,
            "oldest": age(reading.survey.topics[topic].age),
        }
        for topic in islice(topics, MOST_ROWS)
    ]
    return {"topics": rows, "hidden": len(topics) - len(rows)}


@_built_in("kept", "Stored entries", order=49)
def kept(reading: Reading) -> Context:
    return _entries(reading, reading.survey.kept)


@_built_in("untaken", "Entries that no handler takes", order=50)
def untaken(reading: Reading) -> Context:
    return _entries(reading, reading.survey.untaken)

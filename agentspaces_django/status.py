"""What the fleet is doing, as plain data."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .agents.cards import Card
from .agents.directory import View
from .conf import settings
from .exceptions import Undecided
from .group import connect, prepare
from .runtime import outbox
from .space import names
from .space.batcher import batches
from .space.faces import BLOCKING, block
from .space.keyring import TAKE
from .space.lanes import Lane
from .space.presence import roster
from .space.store import Store
from .space.takes import failure_of

# These bound how long a survey occupies Redis.
MOST_TOPICS = 500
MOST_TAKES = 2000


class Backlog(NamedTuple):
    size: int = 0
    age: float | None = None  # Seconds since its oldest entry was written.
    unsifted: int = 0  # Entries that a filter has yet to see. Only a handler that takes work sifts.

    @classmethod
    def of(cls, parts: Iterable["Backlog"]) -> "Backlog":
        parts = list(parts)
        age = max((each.age for each in parts if each.age is not None), default=None)
        return cls(sum(each.size for each in parts), age, sum(each.unsifted for each in parts))


@dataclass(frozen=True)
class HandlerStatus:
    card: Card
    lane: Lane
    state: str  # live, paused, not permitted, draining, down or retired.
    reason: str
    processes: int
    backlog: Backlog


@dataclass(frozen=True)
class Survey:
    time: float  # By Redis's clock.
    processes: list[dict[str, Any]]
    handlers: list[HandlerStatus]
    taken: dict[str, Backlog]  # For each topic that a handler takes, what can be claimed.
    untaken: dict[str, Backlog]  # For each other topic, its unfinished entries.
    running: dict[tuple[str, str], int]  # By topic and agent.
    dead_letters: int
    sampled: bool  # There were too many topics or takes to look at all.


def processes(node_id: str | None = None) -> list[dict[str, Any]]:
    """The live worker processes: all, or those of one Celery worker."""
    store = block(connect(BLOCKING))
    directory = block(prepare(BLOCKING)).directory
    block(directory.view(store, fresh=True))
    return [
        {
            "id": each.id,
            "node": each.profile["node"],
            "node_id": each.profile["node_id"],
            "started": each.profile.get("started"),
            "stopping": bool(each.profile.get("stopping")),
            "host": each.profile["host"],
            "pid": each.profile["pid"],
            "agents": [card.agent for card in directory.deck(each.profile["deck"]) if not card.built_in],
            "takes": each.held,
            "draining": bool(each.profile.get("draining")),
        }
        for each in block(roster(store)).processes
        if "deck" in each.profile and node_id in (None, each.profile["node_id"])
    ]


def dead_letters() -> list[dict[str, Any]]:
    """Oldest first."""
    store = block(connect(BLOCKING))
    ids = block(store.dead_letters())
    return [
        {
            "task": task_id,
            "type": record.topic.partition(":")[2],
            "agent": record.agent,
            "attempt": record.attempt,
            "reason": block(failure_of(store, task_id, record)).reason,
        }
        for task_id, record in zip(ids, block(store.poll(ids)), strict=True)
        if record and record.state == "failed"
    ]


def _text(name: bytes) -> str:
    """Names in Redis are not signed, so they may be anything."""
    return name.decode(errors="replace")


def _age(micros: int, position: int) -> float | None:
    return max(micros - position, 0) / 1e6 if position else None


def _base_queues(lane: Lane) -> list[str]:
    """Where its entries wait, whatever its filter. No entry is in two of these."""
    return [lane.topic, *(names.addressed_queue(lane.topic, to) for to in lane.addresses)]


def _count(store: Store, queues: dict[str, str], micros: int) -> dict[str, Backlog]:
    found = {}
    for batch in batches(list(queues.items())):
        counts = block(store.link.call("count", {"queues": batch}))
        for (name, _), (size, first, unsifted) in zip(batch, counts, strict=True):
            found[name] = Backlog(size, _age(micros, first), unsifted)
    return found


def _state(store: Store, view: View, lane: Lane, processes: int) -> tuple[str, str]:
    if lane.agent not in view.known.by_agent:
        return "retired", "no worker has run it for so long that it collects no work"
    try:
        verdict = block(store.verdict(lane.agent, TAKE, lane.space))
    except Undecided as error:
        return "not permitted", str(error)
    if not verdict.allowed:
        return "not permitted", verdict.reason
    if store.keyring.trust.rules.pauses(lane.agent, lane.space):
        return "paused", ""
    if lane.agent in view.live.by_agent:
        return "live", ""
    return (
        ("draining", "every worker that runs it is draining") if processes else ("down", "no worker runs it")
    )


def survey() -> Survey:
    """It costs the same however many entries wait."""
    alive = processes()
    store = block(connect(BLOCKING))
    view = block(block(prepare(BLOCKING)).directory.view(store))
    census = block(store.link.call("census", {"topics": MOST_TOPICS, "takes": MOST_TAKES}))
    micros, dead, topic_count, topics, takes = census
    echoes = {_text(row[0]): {_text(lane): _text(name) for lane, name in row[3]} for row in topics}
    lanes = [(card, lane) for _, card in sorted(view.remembered.by_agent.items()) for lane in card.lanes]

    queues: dict[str, str] = {}
    taken = defaultdict[str, set[str]](set)
    for _, lane in lanes:
        base = [*_base_queues(lane), *echoes.get(lane.topic, {}).values()]
        queues |= dict.fromkeys(base, "") | ({lane.sifted: lane.topic} if lane.sifted else {})
        if lane.agent in view.known.by_agent:
            taken[lane.topic].update(base)
    backlogs = _count(store, queues, micros)
    replicas = Counter(agent for each in alive for agent in each["agents"])

    def handler(card: Card, lane: Lane) -> HandlerStatus:
        echoed = [name for writer, name in echoes.get(lane.topic, {}).items() if writer != lane.name]
        backlog = Backlog.of(backlogs[name] for name in lane.queues + ([] if lane.sifted else echoed))
        state, reason = _state(store, view, lane, replicas[lane.agent])
        return HandlerStatus(card, lane, state, reason, replicas[lane.agent], backlog)

    return Survey(
        time=micros / 1e6,
        processes=alive,
        handlers=[handler(*each) for each in lanes],
        taken={topic: Backlog.of(backlogs[name] for name in base) for topic, base in taken.items()},
        untaken={
            _text(topic): Backlog(size, _age(micros, first))
            for topic, size, first, _ in sorted(topics)
            if size and _text(topic) not in taken
        },
        running={(_text(topic), _text(agent)): count for topic, agent, count in takes},
        dead_letters=dead,
        sampled=topic_count > MOST_TOPICS or sum(row[2] for row in takes) >= MOST_TAKES,
    )


def snapshot() -> dict[str, Any]:
    found = survey()
    return {
        "group": settings().group,
        "redis": str(block(connect(BLOCKING)).link.address),
        "processes": found.processes,
        "handlers": [
            {
                "agent": each.lane.agent,
                "method": each.lane.method,
                "space": each.lane.space,
                "type": each.lane.type,
                "state": each.state,
                "reason": each.reason,
                "processes": each.processes,
                "waiting": each.backlog.size,
            }
            for each in found.handlers
        ],
        "dead_letters": found.dead_letters,
        "outbox": outbox.count(),
    }

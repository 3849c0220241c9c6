"""What the fleet is doing, as plain data."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from .agents.cards import Card
from .agents.directory import Directory, View
from .conf import settings
from .exceptions import Undecided
from .group import connect, prepare
from .runtime import outbox
from .space import names
from .space.backlogs import Backlog, age_of, in_feeds, in_lines, in_queues
from .space.faces import BLOCKING, block
from .space.lanes import Lane
from .space.listing import split_topic
from .space.presence import Roster, roster
from .space.store import Store
from .space.takes import failure_of
from .space.verdicts import TAKE

logger = logging.getLogger(__name__)

# These bound how long a survey occupies Redis.
MOST_TOPICS = 500
MOST_TAKES = 2000

# What the entries of the fleet's own types are. `asset` stands for each `asset.<name>`.
OWN_TYPES = {
    "fleet.Proposal": "Open votes",
    "fleet.Decision": "Decisions of votes",
    "fleet.Epoch": "Epochs",
    "fleet.Estimate": "Estimates of epochs",
    "ModelRequest": "Requests to the model service",
    "asset": "Queries of an asset",
}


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
    built_in: list[HandlerStatus]  # Those of the fleet's own agents.
    topics: dict[str, Backlog]  # The unfinished entries of each topic that has some.
    taken: dict[str, Backlog]  # For each topic that a handler takes, what waits for it.
    kept: dict[str, str]  # For each other topic whose entries are accounted for, what they are.
    untaken: dict[str, Backlog]  # The rest of `topics`.
    running: dict[tuple[str, str], int]  # By topic and agent.
    dead_letters: int
    sampled: bool  # There were too many topics or takes to look at all.


class _Profile(BaseModel):
    """What a worker process says of itself. It may be another peer's, or of another version."""

    node: str
    node_id: str
    host: str
    pid: int
    deck: str
    started: float | None = Field(None, allow_inf_nan=False)
    stopping: bool = False
    draining: bool = False


@lru_cache(maxsize=256)
def _report_once(process: str) -> None:
    logger.warning("Left out process %s, whose profile is malformed", process)


def _workers(found: Roster) -> list[tuple[dict[str, Any], str]]:
    """Each with the id of its deck."""
    workers = []
    for each in found.processes:
        if "deck" in each.profile:
            try:
                said = _Profile.model_validate(each.profile).model_dump()
            except ValidationError:
                _report_once(each.id)
            else:
                deck = said.pop("deck")
                workers.append(({"id": each.id, **said, "takes": each.held}, deck))
    return workers


def _described(directory: Directory, workers: list[tuple[dict[str, Any], str]]) -> list[dict[str, Any]]:
    return [
        worker | {"agents": [card.agent for card in directory.deck(deck) if not card.built_in]}
        for worker, deck in workers
    ]


def processes(node_id: str | None = None) -> list[dict[str, Any]]:
    """The live worker processes: all, or those of one Celery worker."""
    store, directory = block(connect(BLOCKING)), block(prepare(BLOCKING)).directory
    workers = _workers(block(roster(store)))
    block(directory.view(store, fresh=True))  # Second, so that it has the cards of all of them.
    found = _described(directory, workers)
    return [each for each in found if node_id in (None, each["node_id"])]


def dead_letters() -> list[dict[str, Any]]:
    """Oldest first."""
    store = block(connect(BLOCKING))
    ids = block(store.dead_letters())
    return [
        {
            "task": task_id,
            "type": split_topic(record.topic).type,
            "handler": split_topic(record.topic).lane,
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


def _base_queues(lane: Lane) -> list[str]:
    """Where its entries wait, whatever its filter. No entry is in two of these."""
    return [lane.topic, *(names.addressed_queue(lane.topic, to) for to in lane.addresses)]


class _Deployed(NamedTuple):
    card: Card
    lane: Lane
    known: bool  # It still collects work.


def _deployed(directory: Directory, view: View, decks: dict[str, float]) -> list[_Deployed]:
    """The handlers on each agent's latest card, and the reactions that only an earlier one has.

    Such a reaction keeps its place in its feeds, and so fills Redis, until it retires.
    """
    cards, known = view.remembered.by_agent | view.remembered.built_in, view.known
    found = {
        (lane.name, lane.topic): _Deployed(card, lane, agent in known.by_agent or agent in known.built_in)
        for agent, card in cards.items()
        for lane in card.lanes
    }
    for deck, age in decks.items():
        for card in directory.deck(deck):
            for lane in (lane for lane in card.lanes if lane.feeds):
                dropped = _Deployed(cards.get(card.agent, card), lane, age < settings().retention.lanes)
                found.setdefault((lane.name, lane.topic), dropped)
    return sorted(found.values(), key=lambda each: each.lane.agent)


def _state(store: Store, handler: _Deployed, draining: list[bool]) -> tuple[str, str]:
    """`draining` has an item for each process that runs it."""
    lane = handler.lane
    if not (handler.known or draining):
        return "retired", "no worker has run it for so long that it collects no work"
    try:
        verdict = block(store.verdict(lane.agent, TAKE, lane.space))
    except Undecided as error:
        return "not permitted", str(error)
    if not verdict.allowed:
        return "not permitted", verdict.reason
    if store.keyring.trust.rules.pauses(lane.agent, lane.space):
        return "paused", ""
    if not all(draining):
        return "live", ""
    return (
        ("draining", "every worker that runs it is draining") if draining else ("down", "no worker runs it")
    )


def _kept(topics: Iterable[str], handlers: list[_Deployed]) -> dict[str, str]:
    feeds = {feed for each in handlers if each.known for feed in each.lane.feeds}
    skills = [skill for card in {each.card for each in handlers} for skill in card.skills]
    states = {name for skill in skills if skill.kind == "reduce" for name in skill.output_schemas}
    found = {}
    for topic in topics:
        _, type_name, lane = split_topic(topic)
        if lane:
            continue
        if own := OWN_TYPES.get("asset" if type_name.startswith("asset.") else type_name):
            found[topic] = own
        elif type_name in states:
            found[topic] = "States of a reducer"
        elif names.feed(topic, "written") in feeds:
            found[topic] = "Given to reactions"
    return found


def survey() -> Survey:
    """It costs the same however many entries wait."""
    store, directory = block(connect(BLOCKING)), block(prepare(BLOCKING)).directory
    view, present = block(directory.view(store, fresh=True)), block(roster(store))
    workers, deployed = _workers(present), _deployed(directory, view, present.decks)
    census = block(store.link.call("census", {"topics": MOST_TOPICS, "takes": MOST_TAKES}))
    micros, dead, topic_count, rows, takes = census
    echoes = {_text(row[0]): {_text(lane): _text(name) for lane, name in row[3]} for row in rows}
    topics = {_text(row[0]): Backlog(row[1], age_of(micros, row[2])) for row in sorted(rows) if row[1]}

    queues: dict[str, str] = {}
    bases = defaultdict[str, set[str]](set)
    for _, lane, known in deployed:
        base = [*_base_queues(lane), *echoes.get(lane.topic, {}).values()]
        queues |= dict.fromkeys(base + lane.queues, "") | ({lane.sifted: lane.topic} if lane.sifted else {})
        if known:
            bases[lane.topic].update(base)
    backlogs = in_queues(store, queues, micros)
    unread = in_feeds(store, (each.lane for each in deployed if each.known), micros)
    taken = {topic: Backlog.of(backlogs[name] for name in base) for topic, base in bases.items()}
    for _, lane, known in deployed:
        if known and lane.feeds:
            taken[lane.topic] = Backlog.of([taken[lane.topic], unread[lane.name]])
    replicas = defaultdict[str, list[bool]](list)
    for worker, deck in workers:
        for name in {lane.name for card in directory.deck(deck) for lane in card.lanes}:
            replicas[name].append(worker["draining"])

    def status(handler: _Deployed) -> HandlerStatus:
        card, lane, known = handler
        echoed = [name for writer, name in echoes.get(lane.topic, {}).items() if writer != lane.name]
        backlog = Backlog.of(backlogs[name] for name in lane.queues + ([] if lane.sifted else echoed))
        if known and lane.feeds:
            backlog = taken[lane.topic]
        elif lane.kind == "reduce" and (lane.topic in topics or topic_count > MOST_TOPICS):
            backlog = in_lines(store, lane, backlog, micros)
        state, reason = _state(store, handler, replicas[lane.name])
        return HandlerStatus(card, lane, state, reason, len(replicas[lane.name]), backlog)

    kept = _kept((topic for topic in topics if topic not in taken), deployed)
    return Survey(
        time=micros / 1e6,
        processes=_described(directory, workers),
        handlers=[status(each) for each in deployed if not each.card.built_in],
        built_in=[status(each) for each in deployed if each.card.built_in and each.known],
        topics=topics,
        taken=taken,
        kept=kept,
        untaken={topic: each for topic, each in topics.items() if topic not in taken and topic not in kept},
        running={(_text(topic), _text(agent)): count for topic, agent, count in takes},
        dead_letters=dead,
        sampled=topic_count > MOST_TOPICS or sum(row[2] for row in takes) >= MOST_TAKES,
    )


def _plain(handler: HandlerStatus) -> dict[str, Any]:
    lane, backlog = handler.lane, handler.backlog
    return {
        "agent": lane.agent,
        "method": lane.method,
        "kind": lane.kind,
        "space": lane.space,
        "type": lane.type,
        "state": handler.state,
        "reason": handler.reason,
        "processes": handler.processes,
        "waiting": backlog.size,
        "unread": backlog.unread,
        "unchecked": backlog.unsifted,
        "estimated": backlog.estimated,
    }


def snapshot() -> dict[str, Any]:
    found = survey()
    return {
        "group": settings().group,
        "redis": str(block(connect(BLOCKING)).link.address),
        "processes": found.processes,
        "handlers": list(map(_plain, found.handlers)),
        "built_in": list(map(_plain, found.built_in)),
        "dead_letters": found.dead_letters,
        "outbox": outbox.count(),
    }

"""The overview's panels. Each shows a few rows, so its cost does not grow with the number there are."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

from ...coordination.epochs import Epoch
from ...coordination.joins import OpenJoin
from ...coordination.proposals import Decision, Proposal
from ...space import listing
from ...space.entries import entry_type
from ...space.faces import block
from ...space.listing import Described, split_topic
from ..console import live
from ..console.overview import MOST_ROWS
from ..console.panels import panel
from ..console.reading import Reading, read
from ..pages import can
from ..tasks import rows
from . import auctions, epochs, gathered, joins, votes
from .gathered import PANEL_PARTS, Row

ROWS, ENDED_ROWS = 10, 5

Gather = Callable[[Reading, bool], Row]


def _shared(name: str, title: str, order: int) -> Callable[[Gather], Gather]:
    """Drawn once for each reading: for those who may read payloads, and for the rest."""

    def add(gather: Gather) -> Gather:
        @panel(name, title, order=order)
        def draw(user: Any) -> str:
            reading, private = read(), can(user, "read_payloads")
            if not isinstance(reading, Reading):
                return ""
            if (name, private) not in reading.drawn:
                template = f"admin/agentspaces_django/coordination/{name}.html"
                context = gather(reading, private)
                reading.drawn[name, private] = (
                    context and live.html(template, context | {"private": private})
                ) or ""
            return reading.drawn[name, private]

        return gather

    return add


def _topics(reading: Reading, cls: type) -> dict[str, int]:
    """How many entries each topic of that type has, starting with the one that has the oldest."""
    name, every = entry_type(cls).name, reading.survey.topics
    found = sorted(
        (each for each in every if split_topic(each).type == name), key=lambda each: -(every[each].age or 0)
    )
    return {topic: every[topic].size for topic in found}


def _glance(topics: dict[str, int], limit: int, *, newest: bool) -> list[Described]:
    ids = (
        block(listing.glance(rows.store(), list(topics)[:MOST_ROWS], limit, newest=newest)) if topics else []
    )
    return block(listing.describe(rows.store(), ids))


def _rows(entries: list[Described], describe: Callable[..., Row], most: int, private: bool) -> list[Row]:
    return [gathered.row(each, partial(describe, each, most, private=private)) for each in entries]


def _totals(topics: dict[str, int]) -> list[Row]:
    return [
        split_topic(topic)._asdict() | {"filter": topic.partition(":")[2], "size": size}
        for topic, size in sorted(topics.items())[:MOST_ROWS]
    ]


@_shared("votes", "Votes", 31)
def vote_panel(reading: Reading, private: bool) -> Row:
    topics = _topics(reading, Proposal)
    entries = {each.id: each for each in _glance(topics, ROWS, newest=True)}
    # A decision stems from its vote.
    decided = [
        each.tree
        for each in _glance(_topics(reading, Decision), ENDED_ROWS, newest=True)
        if each.tree != each.id
    ]
    for each in block(listing.describe(rows.store(), decided)):
        if each.type == entry_type(Proposal).name and listing.ID.fullmatch(each.id):
            entries[each.id] = each
    found = _rows(list(entries.values()), votes.describe, PANEL_PARTS, private)
    return {"rows": found, "totals": _totals(topics)} if found else {}


@_shared("joins", "Open joins", 32)
def join_panel(reading: Reading, private: bool) -> Row:
    topics = _topics(reading, OpenJoin)
    found = _rows(_glance(topics, ROWS, newest=False), joins.describe, 0, private)
    return {"rows": found, "totals": _totals(topics)} if found else {}


@_shared("auctions", "Auctions", 33)
def auction_panel(reading: Reading, private: bool) -> Row:
    lanes = sorted(auctions.bidders(), key=lambda lane: (lane.topic, lane.agent))
    every = {lane.topic for lane in lanes}
    topics = sorted(every, key=lambda topic: (topic not in reading.survey.topics, topic))[
        : auctions.MOST_TOPICS
    ]
    if not topics:
        return {}
    found = auctions.read(topics, block(listing.glance(rows.store(), topics, ROWS)), ENDED_ROWS)
    entries = block(listing.describe(rows.store(), list(found.bids)))
    markets = [
        split_topic(topic)._asdict()
        | {"bidders": [(lane.agent, lane.sifted in found.standing) for lane in bidding]}
        for topic, bidding in groupby(lanes, lambda lane: lane.topic)
        if topic in topics
    ]
    described = [
        gathered.row(each, partial(auctions.describe, each, found, lanes, private=private))
        for each in entries
    ]
    return {"rows": described, "markets": markets, "hidden": len(every) - len(topics)} if described else {}


@_shared("epochs", "Epochs", 34)
def epoch_panel(reading: Reading, private: bool) -> Row:
    topics = _topics(reading, Epoch)
    found = _rows(_glance(topics, ROWS, newest=True), epochs.describe, PANEL_PARTS, private)
    return {"rows": found, "totals": _totals(topics)} if found else {}

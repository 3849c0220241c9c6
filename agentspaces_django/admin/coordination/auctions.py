"""Auctions: each bid, who is standing, and the winner."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...space import listing, names
from ...space.faces import block
from ...space.lanes import Lane
from ...space.listing import Described
from ..tasks import display, rows
from .gathered import Row

# These bound how long a reading occupies Redis.
MOST_TOPICS = 20
MOST_ENDINGS = 500


class Found(NamedTuple):
    bids: dict[str, list[Any]]  # By entry, as lua/bids.lua gives them.
    standing: set[str]  # Queues.


def bidders() -> list[Lane]:
    known = rows.directory().known
    cards = (known.by_agent | known.built_in).values()
    return [lane for card in cards for lane in card.lanes if lane.kind == "auction"]


def read(topics: Sequence[str], ids: Sequence[str], ended: int = 0) -> Found:
    """The auctions among `ids`, and up to `ended` of those that ended last."""
    args = {"topics": list(topics), "ids": list(ids), "recent": ended and MOST_ENDINGS, "limit": ended}
    found, standing = block(rows.store().link.call("bids", args))
    bids = {entry_id.decode(errors="replace"): each for entry_id, each in found}
    return Found(
        {entry_id: each for entry_id, each in bids.items() if listing.ID.fullmatch(entry_id)},
        {each.decode(errors="replace") for each in standing},
    )


def describe(entry: Described, found: Found, lanes: Sequence[Lane], *, private: bool) -> Row:
    topic = names.topic(entry.space, entry.type)
    agents = {lane.sifted: lane.agent for lane in lanes if lane.topic == topic}
    # Until it is claimed, `agent` is whoever held it before.
    winner = "" if entry.state in ("queued", "delayed") else entry.agent
    bids = []
    for raw, cost, failures, awarded in found.bids[entry.id]:
        queue = raw.decode(errors="replace")
        agent = agents.pop(queue, "a bidder that has changed or retired")
        winner = agent if awarded else winner
        bids.append(
            {
                "agent": agent,
                "declined": not cost,
                "cost": cost.decode() if private else "",
                "failures": failures,
                "order": float(cost) if cost and private else 0,
            }
        )
    is_open = entry.state in ("queued", "delayed")
    return {
        "type": display.type_name(entry.type),
        "bids": sorted(bids, key=lambda each: (each["declined"], each["order"])),
        "awaited": [agent for queue, agent in agents.items() if is_open and queue in found.standing],
        "winner": winner,
    }

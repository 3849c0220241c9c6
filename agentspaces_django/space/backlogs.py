"""Counts what waits in queues, feeds and reducers' lines. `micros` is the time by Redis's clock."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .batcher import batches
from .envelope import INLINE_LIMIT
from .faces import block
from .lanes import Lane
from .store import Store

# This bounds how long counting a reducer's lines occupies Redis.
MOST_ELEMENTS = 150


class Backlog(NamedTuple):
    size: int = 0
    age: float | None = None  # Seconds since its oldest entry was written.
    unsifted: int = 0  # Entries that a filter has yet to see. Only a handler that takes work sifts.
    unread: int = (
        0  # How many of `size` are still in a reaction's feeds, where its filter may pass them over.
    )
    estimated: bool = False

    @classmethod
    def of(cls, parts: Iterable["Backlog"]) -> "Backlog":
        parts = list(parts)
        age = max((each.age for each in parts if each.age is not None), default=None)
        return cls(
            sum(each.size for each in parts),
            age,
            sum(each.unsifted for each in parts),
            sum(each.unread for each in parts),
            any(each.estimated for each in parts),
        )


def age_of(micros: int, position: int) -> float | None:
    return max(micros - position, 0) / 1e6 if position else None


def in_queues(store: Store, queues: dict[str, str], micros: int) -> dict[str, Backlog]:
    found = {}
    for batch in batches(list(queues.items())):
        counts = block(store.link.call("count", {"queues": batch}))
        for (name, _), (size, first, unsifted) in zip(batch, counts, strict=True):
            found[name] = Backlog(size, age_of(micros, first), unsifted)
    return found


def in_feeds(store: Store, lanes: Iterable[Lane], micros: int) -> dict[str, Backlog]:
    """By the name of each reaction."""
    found = defaultdict[str, Backlog](Backlog)
    for batch in batches(
        [(feed, lane.name) for lane in lanes for feed in lane.feeds], lambda _: INLINE_LIMIT
    ):
        counts = block(store.link.call("unread", {"readers": batch}))
        for (_, name), (size, first) in zip(batch, counts, strict=True):
            found[name] = Backlog.of([found[name], Backlog(size, age_of(micros, first), unread=size)])
    return found


def in_lines(store: Store, lane: Lane, firsts: Backlog, micros: int) -> Backlog:
    """A reducer's backlog, given that of its queue."""
    args = {"topic": lane.topic, "queue": lane.sifted, "most": MOST_ELEMENTS}
    size, first, estimated = block(store.link.call("lined", args))
    age = Backlog.of([firsts, Backlog(age=age_of(micros, first))]).age
    return firsts._replace(size=max(size, firsts.size), age=age, estimated=bool(estimated))

"""Entries as an operator sees them. Every read is bounded, however many there are."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ..exceptions import EntryRejected, Undecided
from .envelope import Opened
from .lanes import Lane
from .store import Store
from .verdicts import WRITE

# The records that one call may look at. Redis does nothing else meanwhile.
MOST_EXAMINED = 2000

ID = re.compile(r"[0-9a-f]{32}")

Source = Literal["waiting", "running", "ended"]


class Query(NamedTuple):
    """Each filter is empty for any."""

    space: str = ""
    type: str = ""
    state: str = ""  # A final one.
    agent: str = ""
    # The agent's: an entry waits for it if it is in one of their queues. With no agent, the type's reactions.
    lanes: Sequence[Lane] = ()


class Topic(NamedTuple):
    space: str
    type: str
    lane: str  # The reaction whose deliveries it holds, if so.


def split_topic(topic: str) -> Topic:
    space, _, rest = topic.partition(":")
    type_name, _, lane = rest.partition(">")
    return Topic(space, type_name, lane)


class Found(NamedTuple):
    ids: list[str]
    cursor: int  # Of the next page, or 0.
    partial: bool  # Entries that were not looked at might belong on this page.


class DeadLetters(NamedTuple):
    ids: list[str]
    total: int
    mark: int  # Stands for those that there are now, and none that fail later.


class Described(NamedTuple):
    """Only `opened` is signed. Times are in microseconds, and 0 when there is none."""

    id: str
    state: str
    space: str
    type: str
    lane: str  # The reaction that it is a delivery to, if so.
    phase: str  # `gathering` or `bidding`, if that is why it is delayed.
    agent: str
    cause: str
    holder: str
    tree: str
    position: int
    attempt: int
    began: int
    due: int
    ended: int
    answers: list[str]
    error: bytes
    opened: Opened | None  # Without a large payload.
    rejection: str  # Why no handler may be given it, if so.
    doubt: str  # Why it is not known whether one may, if so.

    @property
    def trusted(self) -> bool:
        return not (self.rejection or self.doubt)


def _ids(replies: Sequence[bytes]) -> list[str]:
    return [text for each in replies if ID.fullmatch(text := each.decode(errors="replace"))]


async def find(store: Store, source: Source, query: Query, cursor: int, limit: int) -> Found:
    lanes = [(lane.topic, lane.name, lane.queues) for lane in query.lanes]
    bounds = {"source": source, "cursor": cursor, "limit": limit, "most": MOST_EXAMINED}
    ids, following, partial = await store.link.call("list", query._asdict() | bounds | {"lanes": lanes})
    return Found(_ids(ids), following, bool(partial))


async def glance(store: Store, topics: Sequence[str], limit: int, *, newest: bool = False) -> list[str]:
    """The ids of the oldest, or the newest, unfinished entries of a few topics."""
    return _ids(await store.link.call("glance", {"topics": list(topics), "limit": limit, "newest": newest}))


async def dead_letters(store: Store, skip: int, limit: int, mark: int = 0) -> DeadLetters:
    """Latest first."""
    total, mark, ids = await store.link.call("latest_dead", {"skip": skip, "limit": limit, "mark": mark})
    return DeadLetters(_ids(ids), total, mark)


async def describe(store: Store, ids: Sequence[str]) -> list[Described]:
    """Leaves out those that are gone."""
    rows: list[Any] = []
    while len(rows) < len(ids):
        rows += await store.link.call("describe", {"ids": list(ids[len(rows) :])})
    return [await _described(store, each, *row) for each, row in zip(ids, rows, strict=True) if row]


async def _check(store: Store, opened: Opened) -> None:
    """A delivery is its reaction's own copy of an entry, so it stands or falls with the writer of that."""
    header = opened.header
    if not header.lane:
        await store.check_writer(opened)
    elif header.lane.partition("/")[0] != opened.peer:
        raise EntryRejected("it was not written by its handler's peer")
    elif header.origin:
        verdict = await store.final_verdict(header.origin, WRITE, header.space)
        if not verdict.allowed:
            raise EntryRejected(verdict.reason)


async def _described(
    store: Store,
    entry_id: str,
    texts: list[bytes],
    numbers: list[int],
    answers: list[bytes],
    error: bytes,
    envelope: bytes,
) -> Described:
    state, topic, agent, cause, holder, root, phase = (each.decode(errors="replace") for each in texts)
    position, attempt, began, due, ended = numbers
    opened, rejection, doubt = None, "", ""
    try:
        opened = await store.open(entry_id, envelope, whole=False)
        await _check(store, opened)
    except EntryRejected as refusal:
        rejection = str(refusal).rstrip(".")
    except Undecided as failure:
        doubt = str(failure).rstrip(".")
    return Described(
        *(entry_id, state, *split_topic(topic), phase, agent, cause, holder, root or entry_id),
        *(position, attempt, began * 1000, due * 1000, ended),
        *(_ids(answers), error, opened, rejection, doubt),
    )

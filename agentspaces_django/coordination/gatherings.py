"""Reads joins, votes and epochs: entries that sleep while parts are attached. See gatherings.lua."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack

from ..exceptions import EntryRejected
from ..space.store import OPEN_STATES, Store

MOST_PARTS = 100_000
PAGE = 500
TURN = 100


class Attached(NamedTuple):
    """A part as it is stored. Nothing in it is verified yet."""

    id: str
    kind: str
    envelope: bytes


@dataclass(frozen=True)
class Gathering:
    id: str
    state: str
    terms: dict[str, Any]
    now: float  # Like `due`, in seconds by Redis's clock.
    envelope: bytes
    parts: list[Attached]

    @property
    def count(self) -> int:
        return int(self.terms["count"])

    @property
    def due(self) -> float:
        return float(self.terms["due"] / 1000)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def lacking(self) -> dict[str, int | None]:
        """How many more it needs of each kind of part; None where that is not known yet."""
        needs, have = dict(self.terms["needs"]), dict(self.terms["have"])
        short = {kind: None if need < 0 else need - have.get(kind, 0) for kind, need in needs.items()}
        return {kind: count for kind, count in sorted(short.items()) if count is None or count > 0}


def milliseconds(duration: float) -> int:
    return round(duration * 1000)


def common_owner(owners: Iterable[str | None]) -> str | None:
    """What is made of several owners' parts belongs to none of them."""
    found = set(owners) - {None}
    return found.pop() if len(found) == 1 else None


async def in_turns(store: Store, parts: Iterable[Attached]) -> AsyncIterator[Attached]:
    """Checking a part never waits, so a full gathering would otherwise stop the heartbeat for seconds."""
    for number, part in enumerate(parts, 1):
        yield part
        if not number % TURN:
            await store.face.sleep(0)


async def read(store: Store, entry_id: str, *, parts: bool = True) -> Gathering | None:
    """The gathering as it was at one moment: parts that arrive meanwhile are left out."""
    reply = await store.link.call("parts", {"id": entry_id, "after": 0, "limit": PAGE if parts else 0})
    if not reply:
        return None
    state, terms, now, envelope, rows = reply
    try:
        found = Gathering(entry_id, state.decode(), msgpack.unpackb(terms), now / 1000, envelope, [])
        while rows:
            for row in rows:
                part_id, kind, sealed = msgpack.unpackb(row, raw=True)
                found.parts.append(Attached(part_id.decode(), kind.decode(), sealed))
            args = {
                "id": entry_id,
                "after": len(found.parts),
                "limit": min(PAGE, found.count - len(found.parts)),
            }
            rows = (await store.link.call("parts", args))[4] if args["limit"] else []
    except (ValueError, TypeError, AttributeError):
        raise EntryRejected("some of its parts are missing or malformed") from None
    return found

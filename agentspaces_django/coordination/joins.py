"""`@join`: one call for each key, once the entries that it needs have been written."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack

from pydantic import BaseModel

from ..agents.declarations import Declaration, HandlerOptions, Method, declare_with
from ..agents.handlers import Handler, Site, default_space
from ..durations import Duration, seconds
from ..exceptions import EntryRejected, Fail, InvalidInput
from ..group import connect
from ..space import names
from ..space.drafts import Draft
from ..space.entries import entry_type
from ..space.envelope import Opened
from ..space.filters import Filter
from ..space.payloads import dump, parse
from ..space.store import Store
from ..space.takes import Outcome, Release
from ..space.verdicts import UnknownContentKey
from . import gatherings
from .feeds import FeedLane, Item, Placement, Reaction
from .gatherings import MOST_PARTS, Gathering, common_owner, milliseconds
from .keys import KeyFields
from .parts import EXTRAS, Parts, Piece, pieces_of

if TYPE_CHECKING:
    from ..runtime.attempt import Attempt


class OpenJoin(BaseModel):
    """The entry of one key's join."""

    __entry_type__ = "fleet.Join"

    key: str


@dataclass(frozen=True)
class JoinLane(FeedLane):
    pieces: tuple[Piece, ...] = ()
    within: float = 0.0
    settle: float = 0.0
    per_owner: bool = False

    async def receive(self, store: Store, item: Item, opened: Opened) -> list[Draft | Placement]:
        header = opened.header
        wanting = [each for each in self.pieces if each.lane.accepts(header._replace(to=None))]
        if not wanting or header.echo == self.name:
            return []
        opened = await store.fill(opened)
        wanting = [each for each in wanting if each.lane.filter.matches_payload(opened.payload)]
        if wanting:
            await store.check_writer(opened)
        made: list[Draft | Placement] = []
        data, owner = parse(opened.payload), header.owner if self.per_owner else None
        for piece in wanting:
            opening = self._opening(store, piece.key.of(data), owner)
            part: Placement = {
                "id": item.id,
                "envelope": item.envelope,
                "into": opening.header.id,
                "kind": piece.name,
            }
            part |= {
                "slot": f"{piece.name} {item.id}",
                "needs": _counts(piece, data),
                "single": not piece.many,
            }
            made += [opening, part | ({"blob": opened.blob.digest} if opened.blob else {})]
        return made

    def _opening(self, store: Store, key: str, owner: str | None) -> Draft:
        needs = {each.name: each.need for each in self.pieces if each.need}
        gathers = {"needs": needs, "within": milliseconds(self.within), "settle": milliseconds(self.settle)}
        header = self.header(store, json.dumps([key, owner]), owner=owner, terms={"gathers": gathers})
        return Draft(header, dump({"key": key}), owed=True)


def _counts(piece: Piece, data: object) -> dict[str, int]:
    counts = {}
    for name, field in piece.counts.items():
        if (count := field.of(data)) is not None:
            if type(count) is not int or not 0 <= count <= MOST_PARTS:
                raise InvalidInput(
                    f"Its {field.name!r} must be a count from 0 to {MOST_PARTS:,}, not {count!r:.40}."
                )
            counts[name] = count
    return counts


def describe_lack(lacking: dict[str, int | None]) -> str:
    return ", ".join(
        f"{name} (its count is not known)"
        if count is None
        else name
        if count == 1
        else f"{name} ({count} more)"
        for name, count in lacking.items()
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Joiner(Reaction):
    lane: JoinLane
    on_timeout: str
    extras: tuple[str, ...]

    async def react(self, attempt: "Attempt") -> Outcome:
        store, take, key = await connect(attempt.face), attempt.take, parse(attempt.payload())["key"]
        try:
            found = await self._gathered(store, take.id)
            if found.lacking and found.now < found.due:  # A count has grown since it was woken.
                return Release(take.claim, "gather", seen=found.count)
            if found.lacking and self.on_timeout == "drop":
                return attempt.complete(None)
            if found.lacking and self.on_timeout == "fail":
                raise Fail(f"The join timed out, lacking {describe_lack(found.lacking)}.")
            parts = await self._open(store, found, key)
        except UnknownContentKey:
            raise
        except EntryRejected as error:
            raise Fail(f"The join was rejected, as {error}.") from error
        headers = [opened.header for each in parts.values() for opened in each]
        take.header = take.header._replace(
            owner=common_owner(each.owner for each in headers),
            hops=max((each.hops for each in headers), default=0),
            depth=max((each.depth for each in headers), default=0),
        )
        arguments: dict[str, Any] = {}
        for piece in self.lane.pieces:
            entries = [piece.type.decode(each.payload) for each in parts.pop(piece.name)]
            arguments[piece.name] = entries if piece.many else next(iter(entries), None)
        extras = {"key": key, "missing": list(found.lacking)}
        return attempt.complete(
            await attempt.call(**arguments, **{name: extras[name] for name in self.extras})
        )

    async def _gathered(self, store: Store, join_id: str) -> Gathering:
        found = await gatherings.read(store, join_id)
        if found and (found.lacking or self.lane.settle):
            # Parts that were written in time may still be in the feeds, as after downtime.
            while (position := await self.lane.read_on(store)) and position < found.now * 1e6:
                pass
            found = await gatherings.read(store, join_id)
        if found is None:
            raise EntryRejected("its parts are missing")
        if found.terms.get("crowded"):
            raise EntryRejected(f"it has more than {MOST_PARTS:,} parts")
        return found

    async def _open(self, store: Store, found: Gathering, key: str) -> dict[str, list[Opened]]:
        pieces = {each.name: each for each in self.lane.pieces}
        parts: dict[str, list[Opened]] = {name: [] for name in pieces}
        async for part in gatherings.in_turns(store, found.parts):
            if piece := pieces.get(part.kind):  # Or else the method no longer has that part.
                opened = await store.open(part.id, part.envelope)
                await store.check_writer(opened)
                if opened.header.type != piece.type.name or piece.key.of(parse(opened.payload)) != key:
                    raise EntryRejected(f"entry {part.id} is not a part of it")
                parts[part.kind].append(opened)
        return parts


@dataclass(frozen=True, kw_only=True)
class Join(Declaration):
    key: KeyFields = ""
    parts: Parts = None
    within: Duration = "24h"
    settle: Duration = 0
    on_timeout: str = "fail"
    per_owner: bool = False

    def handler(self, site: Site) -> Handler:
        if self.on_timeout not in ("fail", "fire", "drop"):
            raise InvalidInput(f"on_timeout={self.on_timeout!r} must be 'fail', 'fire' or 'drop'.")
        space, own = default_space(self.space), entry_type(OpenJoin)
        pieces = pieces_of(site, self, self.key, space, self.parts)
        lane = JoinLane(
            space,
            own.name,
            Filter(own.schema),
            site.agent,
            site.name,
            kind="join",
            feeds=tuple(dict.fromkeys(names.feed(each.lane.topic, "written") for each in pieces)),
            pieces=tuple(pieces),
            within=seconds(self.within, "within"),
            settle=seconds(self.settle, "settle", allow_zero=True),
            per_owner=self.per_owner,
        )
        taken = {each.name for each in pieces}
        extras = tuple(
            each.name for each in site.parameters if each.name in EXTRAS and each.name not in taken
        )
        reads = tuple(each.type for each in pieces)
        return site.build(Joiner, self, own, lane, on_timeout=self.on_timeout, extras=extras, reads=reads)


def join(
    key: KeyFields = "",
    parts: Parts = None,
    within: Duration = "24h",
    settle: Duration = 0,
    *,
    on_timeout: Literal["fail", "fire", "drop"] = "fail",
    per_owner: bool = False,
    **options: Unpack[HandlerOptions],
) -> Callable[[Method], Method]:
    """Calls a method once for each value of the field `key`, with the entries that share it.

    Without `parts`, its hints say what it needs: `A` is required, `A | None` optional, `list[A]` at least
    one. It waits `settle` for more once it has what it needs, and gives up `within` after the first part.
    """
    said = {
        "parts": parts,
        "within": within,
        "settle": settle,
        "on_timeout": on_timeout,
        "per_owner": per_owner,
    }
    decorator: Callable[[Method], Method] = declare_with("join", Join, "key", key, said | options)
    return decorator

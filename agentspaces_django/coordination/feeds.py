"""How reactions get their work.

Redis logs each event once, however many react to it. A reaction's workers sift that feed from a cursor, and
write a delivery for each item that they want. From there on a delivery is a task like any other.
"""

import logging
import time
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple

import msgpack

from ..agents.handlers import Handler
from ..exceptions import EntryRejected, Fail, InvalidInput, Undecided
from ..group import connect
from ..space.batcher import batches
from ..space.drafts import Draft, placement
from ..space.envelope import Header, Opened
from ..space.lanes import DETOUR, Claim, Lane
from ..space.payloads import dump, parse
from ..space.store import Store
from ..space.takes import Outcome
from ..space.verdicts import WRITE, UnknownContentKey

if TYPE_CHECKING:
    from ..runtime.attempt import Attempt

logger = logging.getLogger(__name__)

PAGE = 96
# A page ends early once its deliveries, which are copies, hold this much.
PAGE_BYTES = 16 << 20

# The tag of a delivery that stands for an item which could not be used. It becomes a dead letter.
STRAY = "<stray>"

Placement = dict[str, Any]


class Item(NamedTuple):
    """One event in a feed."""

    feed: int  # Its index among the lane's feeds, from 1.
    id: str
    runs: int  # Tells apart the events of an entry that is taken more than once.
    envelope: bytes

    @property
    def name(self) -> str:
        """A keyed task or a vote may use an id again, but never an envelope."""
        return f"{sha256(self.envelope).hexdigest()} {self.runs}"


@dataclass(frozen=True)
class DeliveryLane(Lane):
    """A lane whose entries are written for it, by its own peer."""

    def delivery(self, store: Store, name: str, source: Opened, **header: Any) -> Draft:
        """A copy of `source` as a task for this lane. The same `name` gives the same id."""
        cue = source.header
        own = self.header(store, name, tags=cue.tags, owner=cue.owner, depth=cue.depth, hops=cue.hops)
        return Draft(own._replace(origin=source.writer, trace=cue.trace, **header), source.payload, owed=True)

    def header(self, store: Store, name: str, **fields: Any) -> Header:
        entry_id = store.keyring.digest(b"delivery", self.name.encode(), name.encode())
        return Header(entry_id, self.space, self.type, {}, lane=self.name)._replace(**fields)

    async def open(self, store: Store, claim: Claim) -> Opened:
        opened = await store.open(claim.id, claim.envelope)
        header = opened.header
        if header.lane != self.name or opened.peer != store.keyring.peer:
            raise EntryRejected("it was not written for this handler")
        if (
            header.origin
            and not (verdict := await store.final_verdict(header.origin, WRITE, self.space)).allowed
        ):
            raise EntryRejected(verdict.reason)
        return opened


async def placements(store: Store, drafts: list[Draft]) -> list[Placement]:
    placed = []
    for draft, sealed in zip(drafts, store.seal(drafts), strict=True):
        if sealed.blob:
            await store.stash(sealed)
        placed.append(placement(draft, sealed))
    return placed


@dataclass(frozen=True)
class FeedLane(DeliveryLane, ABC):
    @abstractmethod
    async def receive(self, store: Store, item: Item, opened: Opened) -> list[Draft | Placement]:
        """What to write for an item. A large payload is not loaded yet."""

    async def sift(self, store: Store) -> bool:
        return await self.read_on(store) is not None

    async def read_on(self, store: Store) -> int | None:
        """Sifts a page of the feeds. If more remains, it gives the position that it has reached."""
        if time.monotonic() < store.detours.get(self.name, (0, 0.0))[1]:
            return None
        args = {"feeds": self.feeds, "lane": self.name, "limit": PAGE, "waiter": store.listener.process}
        more, rows = await store.link.call("feed", args)
        made: list[tuple[Placement, Draft | Placement]] = []
        cursor = size = 0
        for position, feed, packed in rows:
            try:
                received = await self._item(store, feed, packed)
            except UnknownContentKey as error:
                logger.error("%s leaves its feed to another process, as %s", self.name, error)
                store.detours[self.name], more = (0, time.monotonic() + DETOUR), False
                break
            made += [({"at": position, "feed": feed}, each) for each in received]
            size += sum(len(each.payload) for each in received if isinstance(each, Draft))
            cursor = position
            if size >= PAGE_BYTES:
                more = True
                break
        if cursor:
            await self._deliver(store, made, cursor)
        return cursor if more else None

    async def adopt(self, store: Store, stray: bytes) -> None:
        """Tries a stray item again, and raises if it still cannot be used."""
        said = parse(stray)
        if said["feed"] in self.feeds:
            item = Item(
                self.feeds.index(said["feed"]) + 1, said["entry"], said["runs"], b64decode(said["envelope"])
            )
            opened = await store.open(item.id, item.envelope, whole=False)
            await self._deliver(store, [({}, each) for each in await self.receive(store, item, opened)], 0)

    async def _item(self, store: Store, feed: int, packed: bytes) -> list[Draft | Placement]:
        try:
            entry_id, runs, envelope, *_ = msgpack.unpackb(packed, raw=True)
            item = Item(feed, entry_id.decode(), int(runs), envelope + b"")
        except (ValueError, TypeError, AttributeError):
            logger.warning("%s ignored a malformed item in its feed", self.name)
            return []
        try:
            return await self.receive(store, item, await store.open(item.id, item.envelope, whole=False))
        except UnknownContentKey:
            raise
        except (EntryRejected, Undecided, ValueError, TypeError, AttributeError):
            said = {"entry": item.id, "feed": self.feeds[feed - 1], "runs": item.runs}
            header = self.header(store, f"stray {item.name}", tags={STRAY: ""})
            return [Draft(header, dump(said | {"envelope": b64encode(item.envelope).decode()}), owed=True)]

    async def _deliver(
        self, store: Store, made: list[tuple[Placement, Draft | Placement]], cursor: int
    ) -> None:
        sealed = iter(await placements(store, [each for _, each in made if isinstance(each, Draft)]))
        entries = [(next(sealed) if isinstance(each, Draft) else each) | where for where, each in made]
        args = {"feeds": self.feeds, "lane": self.name, "keep": store.keep}
        *earlier, last = list(batches(entries, lambda entry: len(entry["envelope"]))) or [[]]
        for batch in earlier:  # These may be sent again, which their ids and slots make harmless.
            await store.link.call("deliver", args | {"entries": batch, "cursor": 0})
        await store.link.call("deliver", args | {"entries": last, "cursor": cursor})


@dataclass(frozen=True, eq=False, kw_only=True)
class Reaction(Handler):
    lane: FeedLane

    async def handle(self, attempt: "Attempt") -> Outcome:
        if STRAY not in attempt.take.header.tags:
            return await self.react(attempt)
        stray = attempt.payload()
        try:
            await self.lane.adopt(await connect(attempt.face), stray)
        except UnknownContentKey:
            raise
        except (EntryRejected, InvalidInput) as error:
            raise Fail(f"{self.lane.name} could not use entry {parse(stray)['entry']}: {error}") from error
        return attempt.complete(None)

    async def react(self, attempt: "Attempt") -> Outcome:
        return await super().handle(attempt)

"""A lane is the way entries reach one handler, or one kind of raw take."""

from __future__ import annotations

import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..exceptions import EntryRejected, Undecided
from . import names
from .envelope import Header, Opened
from .filters import Filter
from .store import Store
from .verdicts import TAKE, UnknownContentKey

if TYPE_CHECKING:
    from .link import AwaitingLink

logger = logging.getLogger(__name__)

PAGE = 128

# A page ends early once this many bytes of payloads are in memory.
MOST_LOADED = 8 << 20

# Raw takes may bring a new filter each time, so their cursors go soon. Losing one only means sifting again.
RAW_CURSOR_MS = 600_000

# How long a process sifts from a cursor of its own, before it goes back to what it could not read.
DETOUR = 30.0

# Redis enforces write leases by its own clock. The signed expiry, by the writer's, only stops replays.
CLOCK_ALLOWANCE = 300.0


# These kinds of lane take no entry from its space: each is given a delivery of its own.
REACTIONS = frozenset({"notify", "propose", "ballot", "on_decision", "on_estimate", "join", "bid"})


def has_lapsed(header: Header) -> bool:
    return header.expires is not None and header.expires + CLOCK_ALLOWANCE < time.time()


class Claim(NamedTuple):
    id: str
    token: str
    attempt: int
    envelope: bytes
    journaled: bool = False  # An earlier attempt wrote to its journal.
    follows: bool = False  # It is next in a reducer's line after the claim before it.


class Sifted(NamedTuple):
    """An entry of a topic's log, as a filter found it."""

    id: str
    position: int
    wanted: bool
    opened: Opened | None  # None if it cannot be read. Claiming it makes it a dead letter, with the reason.


@dataclass(frozen=True)
class Lane:
    space: str
    type: str
    filter: Filter
    agent: str = ""  # peer/name; a raw take has none.
    method: str = ""
    kind: str = "take"  # The declaration that made it.
    detail: str = ""  # What else decides how entries are sifted for it.
    feeds: tuple[str, ...] = ()  # Where a reaction finds its events.

    @cached_property
    def name(self) -> str:
        return f"{self.agent}.{self.method}"

    @cached_property
    def topic(self) -> str:
        return names.topic(self.space, self.type, self.name if self.kind in REACTIONS else None)

    @cached_property
    def bell(self) -> str:
        """What rings when it may have something to claim."""
        return f"won:{self.sifted}" if self.kind == "auction" else f"topic:{self.topic}"

    @property
    def sift_bells(self) -> list[str]:
        """What rings when it may have something to sift."""
        if self.sifted:
            return [f"log:{self.topic}" if self.kind == "auction" else self.bell]
        return [f"feed:{each}" for each in self.feeds]

    @cached_property
    def addresses(self) -> tuple[str, ...]:
        """The values of `to` that mean this lane's agent."""
        return (self.agent, self.agent.partition("/")[2]) if self.agent else ()

    @cached_property
    def sifted(self) -> str:
        """The queue of entries that passed the filter. A changed filter has a new one, and sifts afresh."""
        if self.kind in REACTIONS or not (self.filter or self.kind in ("reduce", "auction")):
            return ""
        identity = repr((self.name, self.kind, self.detail, *self.filter.identity))
        return names.sifted_queue(self.topic, sha256(identity.encode()).hexdigest()[:16])

    @cached_property
    def queues(self) -> list[str]:
        if self.kind == "auction":
            return [self.sifted, names.fallback_queue(self.sifted)]
        if self.sifted or self.kind in REACTIONS:
            return [self.sifted or self.topic]
        return [self.topic, *(names.addressed_queue(self.topic, to) for to in self.addresses)]

    def hears(self, space: str, type_name: str) -> bool:
        """Whether entries of that type, written there, come its way."""
        if self.feeds:
            return any(each.startswith(names.feed(names.topic(space, type_name), "")) for each in self.feeds)
        return type_name == self.type and space == self.space

    def accepts(self, header: Header) -> bool:
        """Whether an entry is meant for this lane, going by all but its payload."""
        return (
            header.space == self.space
            and header.type == self.type
            and (header.to is None or header.to in self.addresses)
            and header.echo != self.name
            and header.lane is None
            and (not self.filter.tags or self.filter.matches_tags(header.tags))
        )

    async def hindrance(self, store: Store) -> str | None:
        """Why it may take nothing now, if so."""
        try:
            verdict = await store.verdict(self.agent, TAKE, self.space)
        except Undecided as error:
            return str(error).removesuffix(".")
        if not verdict.allowed:
            return verdict.reason
        return f"{self.agent} is paused" if store.keyring.trust.rules.pauses(self.agent, self.space) else None

    async def wants(self, store: Store, opened: Opened) -> bool:
        if not self.accepts(opened.header):
            return False
        return not self.filter.where or self.filter.matches_payload((await store.fill(opened)).payload)

    async def open(self, store: Store, claim: Claim) -> Opened:
        """The claimed entry, once it is known to be authentic and in the right queue."""
        opened = await store.open(claim.id, claim.envelope, whole=False)
        await store.check_writer(opened)
        if opened.blob:
            opened = await store.fill(opened)
        if not (self.accepts(opened.header) and self.filter.matches_payload(opened.payload)):
            raise EntryRejected("it was not written for this handler")
        if has_lapsed(opened.header):
            raise EntryRejected("its signed expiry has passed")
        return opened

    async def claim(
        self,
        store: Store,
        count: int,
        lease: float,
        attempts: int,
        *,
        nested_only: bool = False,
        persist: bool = False,
        sift: bool = True,
        run: int = 0,
        mailbox: str | None = None,
        linger: bool = False,
    ) -> tuple[list[Claim], bool]:
        """Takes up to `count` entries, and says whether more may wait. If not, the topic's bell is armed.

        After a claim that took some, the bell rings in `mailbox`. With `linger`, the claim waits for that.
        """
        unsifted = sift and await self.sift(store)
        token = os.urandom(12).hex()
        args = {
            "topic": self.topic,
            "queues": self.queues,
            "lane": self.name,
            "sifted": bool(self.sifted),
            "nested_only": nested_only,
            "count": count,
            "lease": round(lease * 1000),
            "attempts": attempts,
            "token": token,
            "holder": store.listener.process,
            "agent": self.agent,
            "keep": store.keep,
            "run": run,
            "bell": self.bell,
        }
        if mailbox:
            args["mailbox"] = mailbox
        if mailbox and linger and not store.link.face.blocking:
            more, rows = await cast("AwaitingLink", store.link).call_when_woken(mailbox, "claim", args)
        else:
            more, rows = await store.link.call("claim", args, persist=persist)
        claims = [Claim(row[0].decode(), token, row[1], row[2], bool(row[3]), bool(row[4])) for row in rows]
        return claims, bool(more) or unsifted

    async def stand(self, store: Store, *, willing: bool) -> None:
        """Tells auctions whether this process takes work for the lane."""
        if self.kind == "auction":
            args = {"topic": self.topic, "queue": self.sifted, "process": store.listener.process}
            await store.link.call("stand", args | {"willing": willing, "keep": store.keep}, persist=True)

    async def sift(self, store: Store) -> bool:
        """Runs the filter over the next page of the topic's log. True if more of the log remains."""
        if not self.sifted:
            return False
        after, until = store.detours.get(self.sifted, (0, 0.0))
        detour = time.monotonic() < until
        start = {"after": after} if detour else {"sifted": self.sifted}
        args = {"topic": self.topic, "limit": PAGE, "waiter": store.listener.process, **start}
        more, rows = await store.link.call("scan", args | {"bell": self.sift_bells[0]})
        found, cursor, loaded = [], 0, 0
        for index, (entry_id, position, _, envelope) in enumerate(rows):
            if loaded > MOST_LOADED:
                more, rows = True, rows[:index]
                break
            try:
                found.append(each := await self._examine(store, entry_id.decode(), position, envelope))
                loaded += len(each.opened.payload) if each.opened else 0
            except UnknownContentKey as error:
                # The shared cursor stays before it, for a process that can tell whose it is.
                if not detour:
                    logger.error("Entry %s is left for another process, as %s", entry_id.decode(), error)
                    detour, until = True, time.monotonic() + DETOUR
            if not detour:
                cursor = position
        if rows:
            life = store.keep["lanes"] if self.agent else RAW_CURSOR_MS
            args = {"sifted": self.sifted, "cursor": cursor, "life": life, "keep": store.keep}
            await store.link.call("admit", args | await self.admissions(store, found))
            if detour:
                store.detours[self.sifted] = rows[-1][1], until
        return bool(more)

    async def admissions(self, store: Store, found: list[Sifted]) -> dict[str, Any]:
        """What lua/admit.lua is to do with a page of the log."""
        return {"ids": [each.id for each in found if each.wanted]}

    async def _examine(self, store: Store, entry_id: str, position: int, envelope: bytes) -> Sifted:
        try:
            opened = await store.open(entry_id, envelope, whole=False)
            if not self.accepts(opened.header):
                return Sifted(entry_id, position, False, opened)
            with suppress(Undecided):  # Claiming it asks again, and lets it wait without blocking others.
                await store.check_writer(opened)
            if self.filter.where or self.kind != "take":
                opened = await store.fill(opened)
            return Sifted(entry_id, position, self.filter.matches_payload(opened.payload), opened)
        except UnknownContentKey:
            raise
        except (EntryRejected, ValueError, TypeError, AttributeError):
            return Sifted(entry_id, position, True, None)

"""A space used directly, with no agent."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Any, Generic, TypeVar, cast

from ..agents.declarations import SAME_SPACE
from ..agents.returns import encode_entry, outputs
from ..conf import check_space
from ..durations import Duration, patience, seconds
from ..exceptions import EntryRejected, InvalidInput, NotPermitted, RedisUnavailable, Undecided, lease_lost
from ..group import connect, prepare
from ..space import takes
from ..space.entries import entry_type
from ..space.envelope import Header
from ..space.faces import AWAITING, BLOCKING, Face, block
from ..space.filters import Filter, Tags, Where
from ..space.hub import hub
from ..space.keyring import FRESH_FOR
from ..space.lanes import Claim, Lane
from ..space.reads import Scan
from ..space.store import Store
from ..space.takes import Completion, Failure, Release
from ..space.verdicts import TAKE, WRITE
from . import sending
from .task import Task
from .waiting import RECHECK, after_waiting, stepping_aside

T = TypeVar("T")

RAW_ATTEMPTS = 3


class HeldEntry(Generic[T]):
    """An entry taken under a lease. Each method raises LeaseLost once the take is over."""

    def __init__(self, entry: T, claim: Claim, header: Header, lane: Lane, lease: float, who: str) -> None:
        self.entry = entry
        self.id = claim.id
        self.attempt = claim.attempt
        self.tags = dict(header.tags)
        self.owner = header.owner
        self._claim, self._header, self._lane, self._lease = claim, header, lane, lease
        self._who = who

    def complete(self, result: object = None, *, result_space: str | None = SAME_SPACE) -> None:
        """Removes the entry and writes `result`, in one step."""
        block(self._complete(BLOCKING, result, result_space))

    async def acomplete(self, result: object = None, *, result_space: str | None = SAME_SPACE) -> None:
        await self._complete(AWAITING, result, result_space)

    def renew(self, lease: Duration | None = None) -> None:
        """Makes the take last at least `lease` from now; by default, its original lease."""
        block(self._renew(BLOCKING, lease))

    async def arenew(self, lease: Duration | None = None) -> None:
        await self._renew(AWAITING, lease)

    def release(self) -> None:
        """Puts the entry back in its old place, without spending an attempt."""
        block(self._release(BLOCKING))

    async def arelease(self) -> None:
        await self._release(AWAITING)

    async def _complete(self, face: Face, result: object, result_space: str | None) -> None:
        space = self._lane.space if result_space == SAME_SPACE else result_space and check_space(result_space)
        store = await connect(face)
        committing = partial(outputs, result, self._claim, self._header, self._lane, own_output=True)
        drafts = committing(space, store.keyring)
        try:
            await store.require(self._who, TAKE, self._lane.space)
        except NotPermitted:  # Its caller would reject the result, and no one else could then give one.
            await self._release(face)
            raise
        if space and any(each.header.space and each.header.answers for each in drafts):
            if result_space != SAME_SPACE:
                await store.require(self._who, WRITE, space)
            elif not (await store.verdict(self._who, WRITE, space)).allowed:  # As for a handler.
                drafts = committing(None, store.keyring)
        await store.require_for_acts(self._who, drafts)
        for each in drafts:
            each.header = each.header._replace(agent=self._who.partition("/")[2])
        self._check(await takes.complete(store, [Completion(self._claim, drafts)]))

    async def _renew(self, face: Face, lease: Duration | None) -> None:
        duration = self._lease if lease is None else seconds(lease, "lease")
        self._check(await takes.renew(await connect(face), [(self._claim, duration)]))

    async def _release(self, face: Face) -> None:
        self._check(await takes.release(await connect(face), [Release(self._claim, "return")]))

    def _check(self, replies: list[str]) -> None:
        if replies != ["ok"]:
            raise lease_lost(self.id, replies[0])


class Space:
    """`read` and `take` give None when nothing matches within `timeout`; with None they wait for ever."""

    def __init__(self, name: str) -> None:
        self.name = check_space(name)

    def __repr__(self) -> str:
        return f"<Space {self.name}>"

    def write(
        self, entry: object, lease: Duration | None = None, tags: Tags = None, owner: Any = None
    ) -> Task:
        """Writes an entry. Unless a handler wants it, it stays for `lease`, or as long as results do."""
        return block(self._write(BLOCKING, entry, {"lease": lease, "tags": tags, "owner": owner}))

    async def awrite(
        self, entry: object, lease: Duration | None = None, tags: Tags = None, owner: Any = None
    ) -> Task:
        return await self._write(AWAITING, entry, {"lease": lease, "tags": tags, "owner": owner})

    def read(
        self, cls: type[T], *, where: Where = None, tags: Tags = None, timeout: Duration | None = 0
    ) -> T | None:
        """The oldest matching entry that no one holds."""
        return next(iter(block(self._read(BLOCKING, cls, where, tags, 1, timeout))), None)

    async def aread(
        self, cls: type[T], *, where: Where = None, tags: Tags = None, timeout: Duration | None = 0
    ) -> T | None:
        return next(iter(await self._read(AWAITING, cls, where, tags, 1, timeout)), None)

    def read_all(
        self,
        cls: type[T],
        *,
        where: Where = None,
        tags: Tags = None,
        limit: int | None = None,
        timeout: Duration | None = 0,
    ) -> list[T]:
        """The matching entries that no one holds, oldest first. `timeout` waits for there to be one."""
        return block(self._read(BLOCKING, cls, where, tags, limit, timeout))

    async def aread_all(
        self,
        cls: type[T],
        *,
        where: Where = None,
        tags: Tags = None,
        limit: int | None = None,
        timeout: Duration | None = 0,
    ) -> list[T]:
        return await self._read(AWAITING, cls, where, tags, limit, timeout)

    def take(
        self,
        cls: type[T],
        *,
        lease: Duration = "10m",
        where: Where = None,
        tags: Tags = None,
        timeout: Duration | None = 0,
    ) -> HeldEntry[T] | None:
        """Takes the oldest matching entry. It comes back if the lease runs out or this process dies."""
        return block(self._take(BLOCKING, cls, seconds(lease, "lease"), where, tags, timeout))

    async def atake(
        self,
        cls: type[T],
        *,
        lease: Duration = "10m",
        where: Where = None,
        tags: Tags = None,
        timeout: Duration | None = 0,
    ) -> HeldEntry[T] | None:
        return await self._take(AWAITING, cls, seconds(lease, "lease"), where, tags, timeout)

    def _lane(self, cls: type, where: Where, tags: Tags) -> Lane:
        if not isinstance(cls, type):
            raise InvalidInput(
                f"Pass the class of the entries, a pydantic model or a dataclass, and not a "
                f"{type(cls).__name__} object. To match on fields, add where=."
            )
        described = entry_type(cls)
        return Lane(self.name, described.name, Filter(described.schema, tags, where))

    async def _write(self, face: Face, entry: object, options: sending.Options) -> Task:
        draft = sending.draft(encode_entry(entry), self.name, options, owed=False)
        await sending.send(face, [draft])
        return Task(draft.header.id)

    async def _read(
        self, face: Face, cls: type, where: Where, tags: Tags, limit: int | None, timeout: Duration | None
    ) -> list[Any]:
        if limit is not None and (type(limit) is not int or limit < 1):
            raise InvalidInput(f"limit={limit!r} must be a whole number, 1 or more.")
        store, lane = await connect(face), self._lane(cls, where, tags)
        scan = Scan(store, lane, limit)

        async def look() -> list[Any]:
            found = []
            async with aclosing(scan.payloads()) as payloads:
                async for payload in payloads:
                    found.append(entry_type(cls).decode(payload))
                    if len(found) == limit:
                        break
            return found

        return await _until(store, lane, look, patience(timeout))

    async def _take(
        self, face: Face, cls: type, lease: float, where: Where, tags: Tags, timeout: Duration | None
    ) -> HeldEntry[Any] | None:
        store, lane = await connect(face), self._lane(cls, where, tags)
        (await prepare(face)).presence.start()
        who = sending.caller(store)

        async def look() -> HeldEntry[Any] | None:
            await store.require(who, TAKE, self.name)
            more = not store.keyring.trust.rules.pauses(who, self.name)
            while more:
                claims, more = await lane.claim(store, 1, lease, RAW_ATTEMPTS)
                for claim in claims:
                    try:
                        header, _, payload, _ = await lane.open(store, claim)
                        return HeldEntry(entry_type(cls).decode(payload), claim, header, lane, lease, who)
                    except EntryRejected as error:
                        await takes.release(store, [takes.rejection(claim, error)])
                    except Undecided:
                        await takes.release(store, [Release(claim, "return", FRESH_FOR)])
                    except InvalidInput as error:
                        await takes.release(
                            store, [Release(claim, "fail", 0, Failure(str(error), str(error)))]
                        )
                        raise
            return None

        return await _until(store, lane, look if face.blocking else partial(_whole, look), patience(timeout))


async def _whole(look: Callable[[], Coroutine[Any, Any, HeldEntry[T] | None]]) -> HeldEntry[T] | None:
    """Lets a claim finish even if its caller is cancelled, so that the entry can be put back."""
    claiming = asyncio.run_coroutine_threadsafe(look(), hub().loop)

    def put_back(_: object) -> None:
        if not claiming.exception() and (held := claiming.result()):
            hub().soon(hub().spawn, held.arelease())

    try:
        return await asyncio.shield(asyncio.wrap_future(claiming))
    except asyncio.CancelledError:
        claiming.add_done_callback(put_back)
        raise


async def _until(store: Store, lane: Lane, look: Callable[[], Awaitable[T]], timeout: float) -> T:
    """Looks until something is found or the time is up. A fruitless `look` arms the topic's bell."""
    alarm, bell, deadline = store.face.alarm(), f"topic:{lane.topic}", time.monotonic() + timeout
    store.listener.on(bell, alarm.set)
    try:
        try:
            found = await look()
        except Undecided:
            if not timeout:
                raise
            found = cast(T, None)
        if found or not timeout:
            return found
        async with stepping_aside(store.face, timeout):
            while not found and (left := deadline - time.monotonic()) > 0:
                await alarm.wait(min(left, RECHECK))
                await after_waiting(store.face)
                try:
                    found = await look()
                except (RedisUnavailable, Undecided):
                    if time.monotonic() >= deadline:
                        raise
        return found
    finally:
        store.listener.off(bell, alarm.set)

"""One request in Redis, from its caller's side."""

import json
import random
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from .. import spans
from ..conf import settings
from ..exceptions import EntryRejected, RedisUnavailable
from ..group import prepare
from ..runtime.take import Take
from ..space.batcher import Batcher
from ..space.drafts import Draft
from ..space.envelope import Header, Opened, new_id
from ..space.faces import Alarm
from ..space.hub import hub
from ..space.store import OPEN_STATES, Store
from ..tasks.sending import send_now
from ..usage.records import Attribution
from . import media
from .offers import Offer, offers_of, view_of
from .wire import ANSWER, CHUNK, LATE, REQUEST, SERVE, Piece, Refusal, Request

# A caller that has heard nothing for this long looks for itself. A server is dead if two looks say so.
LOOK_INTERVAL = 0.5


class Broken(Exception):
    """This request will get no more of its reply."""

    def __init__(self, reason: str, *, begun: bool = True) -> None:
        super().__init__(reason)
        self.begun = begun  # A server may have called its provider.


async def _look(store: Store, requests: Sequence[tuple[str, int]]) -> list[Any]:
    rows: list[Any] = []
    while len(rows) < len(requests):
        rows += await store.link.call("model_look", {"requests": requests[len(rows) :]})
    return rows


@lru_cache(maxsize=1)
def _looks(store: Store) -> Batcher[tuple[str, int], Any]:
    return Batcher(partial(_look, store))


class Sent:
    def __init__(
        self, store: Store, alarm: Alarm, request: Request, offers: list[Offer], waiter: Take | None = None
    ) -> None:
        """The bidders among `offers` compete for it. If there are none, it goes to any one.

        `waiter` is given when the server is the draining worker that runs this take.
        """
        self._waiter = waiter
        self.id = new_id()
        self.server = ""  # Who has answered.
        self._store, self._alarm, self._request = store, alarm, request
        self._offers = [each for each in offers if each.bids] or [random.choice(offers)]
        self._chunks: deque[tuple[int, bytes]] = deque()
        self._answer: tuple[bytes, bytes] | None = None
        self._number = 0
        self._run = ""
        self._looked_at = time.monotonic()
        self._stale = self._written = self._taken = self._over = False
        self._dead_since: float | None = None
        self._awaiting: Store | None = None

    async def write(self, timeout: float) -> None:
        store, request, offer, who = self._store, self._request, self._offers[0], Attribution.current()
        payload, tags = await media.pack(store, request.body, timeout + 60, must_fit=True)
        tags |= {"model": request.model, "path": request.path, "process": store.listener.process}
        if offer.bids:
            tags["servers"] = " ".join(each.server for each in self._offers)
        if request.headers:
            tags["headers"] = json.dumps(request.headers)
        if request.query:
            tags["query"] = request.query
        if who.task:  # As a child of the task, it would show the provider's raw reply to the task's watchers.
            tags |= {"task": who.task, "tree": who.tree}
        header = Header(
            self.id,
            settings().model_client.space,
            REQUEST,
            tags,
            to=None if offer.bids else offer.server,
            owner=request.owner or who.owner or None,
            expires=time.time() + timeout,
            agent=who.agent.partition("/")[2],
            trace=spans.tracer.context(REQUEST),
            keep=offer.keep,
            # It stands among child tasks, which a draining worker still takes. Not owed, it joins no tree.
            terms={"parent": who.task} if who.task else None,
        )
        awaiting = (await prepare(store.face)).awaiting
        store.listener.on(f"end:{self.id}", self._hear_end)
        store.listener.on(f"chunk:{self.id}", self._hear_chunk)
        self._awaiting = awaiting  # Last, as another thread may close it from now on.
        await send_now(store.face, [Draft(header, payload, owed=False, awaited=True)])
        self._written = True

    def close(self) -> None:
        """Stops the server, unless it has finished. It does not wait, and is safe from any thread."""
        store, self._awaiting = self._awaiting, None
        if store:
            store.listener.off(f"end:{self.id}", self._hear_end)
            store.listener.off(f"chunk:{self.id}", self._hear_chunk)
            if not self._over:
                hub().soon(hub().spawn, self._cancel(store))

    async def _cancel(self, store: Store) -> None:
        with suppress(RedisUnavailable):
            if not await store.cancel(self.id) and not self._written:
                await store.face.sleep(LOOK_INTERVAL)  # The write was interrupted, and may still land.
                await store.cancel(self.id)

    def _hear_end(self, note: Any) -> None:
        if note:
            self._answer = note
        else:
            self._stale = True
        self._alarm.set()

    def _hear_chunk(self, note: Any) -> None:
        if note:
            self._chunks.append(note)
            self._alarm.set()

    async def poll(self, timeout: float) -> Piece | None:
        """The next piece, or None after a wait of at most `timeout`."""
        try:
            piece = await self._heard()
            due = self._looked_at + LOOK_INTERVAL - time.monotonic()
            if not piece and (self._stale or due <= 0):
                piece = await self._look()
            elif not piece:
                await self._wait(min(timeout, due))
        except EntryRejected as error:
            raise Broken(f"its answer was rejected, as {error}") from None
        if piece:
            self._taken, self._over, self._looked_at = True, piece.last, time.monotonic()
        return piece

    async def _wait(self, timeout: float) -> None:
        """A draining worker takes requests only while one of its handlers is known to wait."""
        if self._waiter and not self._taken:
            async with self._waiter.waiting(self._store.face, timeout):
                await self._alarm.wait(timeout)
        else:
            await self._alarm.wait(timeout)

    async def _heard(self) -> Piece | None:
        while self._chunks and self._chunks[0][0] <= self._number:
            number, envelope = self._chunks.popleft()
            if number == self._number:
                return await self._chunk(envelope)
        if self._chunks:
            self._stale = True
        elif self._answer and not self._stale:
            answer, self._answer = self._answer, None
            if (piece := await self._answered(*answer)).streamed:  # Its last chunks went astray.
                self._stale = True
            else:
                return piece
        return None

    async def _look(self) -> Piece | None:
        store, wanted, behind = self._store, (self.id, self._number), bool(self._chunks)
        self._stale, self._looked_at = False, time.monotonic()
        try:
            row = (
                (await _look(store, [wanted]))[0] if store.face.blocking else await _looks(store).add(wanted)
            )
        except RedisUnavailable:
            self._dead_since = None
            await self._alarm.wait(LOOK_INTERVAL)
            return None
        state, dead, chunk, answer = row[0].decode(), row[1], row[2], row[3]
        self._taken = state == "running"
        if chunk:
            self._stale = True
            return await self._chunk(chunk)
        if answer and not (piece := await self._answered(*answer)).streamed:
            return piece
        if state == "cancelled":
            return Refusal(499, "cancelled", "The model request was cancelled.").piece()
        if behind or state not in OPEN_STATES:
            raise Broken("a part of its reply was lost" if behind or answer else f"it is {state or 'lost'}")
        self._dead_since = (self._dead_since or self._looked_at) if dead else None
        if self._dead_since and self._looked_at - self._dead_since >= LOOK_INTERVAL:
            raise Broken("its server died")
        if state != "running" and self._number:
            raise Broken("its server stopped")
        if state != "running" and not (self._waiter or await self._has_taker()):
            raise Broken("its server has gone", begun=False)
        return None

    async def _has_taker(self) -> bool:
        with suppress(RedisUnavailable):
            live = await offers_of(self._store, (await view_of(self._store)).live, self._request.model)
            return not {each.server for each in live}.isdisjoint(each.server for each in self._offers)
        return True

    async def _believed(self, entry_id: str, envelope: bytes, type_name: str) -> Opened:
        opened = await self._store.open(entry_id, envelope)
        if (opened.header.type, opened.header.answers) != (type_name, self.id):
            raise EntryRejected("it is not this request's")
        if all(opened.writer != each.server for each in self._offers):
            raise EntryRejected(f"{opened.writer} was not asked")
        verdict = await self._store.final_verdict(opened.writer, SERVE, self._request.model)
        if not verdict.allowed:
            raise EntryRejected(verdict.reason)
        self.server = opened.writer
        return opened

    async def _chunk(self, envelope: bytes) -> Piece:
        header, _, payload, _ = await self._believed(f"{self.id}.{self._number}", envelope, CHUNK)
        self._run = self._run or header.tags[":run"]
        if header.tags[":run"] != self._run:
            raise EntryRejected("it is a part of another reply")
        self._number += 1
        return Piece.of(header.tags, payload)

    async def _answered(self, answer_id: bytes, envelope: bytes) -> Piece:
        header, _, payload, _ = await self._believed(answer_id.decode(), envelope, ANSWER)
        piece = Piece.of(header.tags, await media.unpack(self._store, payload, header.tags))
        if piece.note == LATE or (self._number and not piece.streamed):
            raise Broken("its server stopped")
        return piece

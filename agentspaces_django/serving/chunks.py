"""Sends a stream to its caller in signed chunks."""

import time
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from ..conf import extension, settings
from ..exceptions import lease_lost
from ..runtime.take import Take
from ..space.batcher import Batcher, batches
from ..space.envelope import Header, new_id, seal
from ..space.store import Store
from .dialects import has_token
from .wire import CHUNK, Piece

# A chunk of this size is not held for more, whatever the policy.
ENOUGH = 32 * 1024


class Late(Exception):
    """An earlier holder of the request began its stream. Only the caller can decide what follows."""


Outgoing = tuple[Take, int, Header, bytes]


async def _send(store: Store, chunks: Sequence[Outgoing]) -> list[bytes]:
    rows: list[dict[str, Any]] = []
    for (take, number, _, _), sealed in zip(
        chunks, seal(store.keyring, [c[2:] for c in chunks]), strict=True
    ):
        row = {"id": take.id, "token": take.claim.token, "number": number, "envelope": sealed.envelope}
        rows.append(row | {"caller": take.header.tags["process"]})
        if sealed.blob:
            await store.stash(sealed, persist=True)
            rows[-1]["blob"] = sealed.blob.digest
    life, replies = round(settings().model_server.chunk_lease * 1000), []
    for batch in batches(rows, lambda row: len(row["envelope"])):
        replies += await store.link.call("model_chunk", {"chunks": batch, "life": life}, persist=True)
    return replies


@lru_cache(maxsize=1)
def _outbox(store: Store) -> Batcher[Outgoing, bytes]:
    return Batcher(partial(_send, store))


class Chunks:
    def __init__(self, store: Store, take: Take, headers: dict[str, str]) -> None:
        self.headers = headers | {"content-type": "text/event-stream"}
        self.sent = 0
        self._store, self._take, self._run = store, take, new_id()
        self._policy = extension(settings().model_server.chunking_policy)
        self._held: list[bytes] = []
        self._deltas = self._size = 0
        self._sent_at = 0.0
        self._flowing = False  # The first token has gone.

    def add(self, events: bytes) -> None:
        if events:
            self._held.append(events)
            self._deltas += events.count(b"\n\n")
            self._size += len(events)

    def holds_token(self) -> bool:
        return any(map(has_token, self._held))

    def due_in(self) -> float | None:
        """Seconds until what is held must go. None if nothing need."""
        if not self._held:
            return None
        if not self.sent and not any(b"data:" in each for each in self._held):
            return None  # While there are only comments, an error can still have a status of its own.
        if not self._flowing or self._size >= ENOUGH:
            return 0
        return float(self._sent_at + self._policy.hold(self._deltas, self._size) - time.monotonic())

    async def flush(self, *, last: bool = False) -> None:
        take, data, number = self._take, b"".join(self._held), self.sent
        self._held, self._deltas, self._size, self._sent_at = [], 0, 0, time.monotonic()
        self._flowing = self._flowing or has_token(data)
        self.sent += 1
        tags = Piece(200, self.headers, b"", last).tags() | {":run": self._run}
        agent = take.agent.partition("/")[2]
        header = Header(f"{take.id}.{number}", "", CHUNK, tags, answers=take.id, agent=agent)
        reply = (await _outbox(self._store).add((take, number, header, data))).decode()
        if reply != "ok":
            raise Late if reply == "late" else lease_lost(take.id, reply)

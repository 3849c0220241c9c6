"""Reads entries without taking them."""

import logging
from collections.abc import AsyncGenerator

from ..exceptions import EntryRejected, Undecided
from .lanes import PAGE, Lane, has_lapsed
from .store import Store
from .verdicts import WRITE

logger = logging.getLogger(__name__)


class Scan:
    """Reads a topic's log. A second pass starts at the first match, or else where the last ended."""

    def __init__(self, store: Store, lane: Lane, limit: int | None) -> None:
        self._store = store
        self._lane = lane
        self._page = min(limit or PAGE, PAGE)
        self._start = 0

    async def payloads(self) -> AsyncGenerator[bytes, None]:
        store, after, more, settled = self._store, self._start, True, True
        while more:
            args = {"topic": self._lane.topic, "after": after, "limit": self._page}
            more, rows = await store.link.call("scan", args | {"waiter": store.listener.process})
            self._page = min(self._page * 8, PAGE)
            for entry_id, after, state, envelope in rows:
                try:
                    payload = await self._match(entry_id.decode(), envelope) if state != b"expired" else None
                except Undecided:
                    payload, settled = None, False
                if payload is not None:
                    settled = False
                    if state != b"running":
                        yield payload
                if settled:
                    self._start = after

    async def _match(self, entry_id: str, envelope: bytes) -> bytes | None:
        try:
            opened = await self._store.open(entry_id, envelope, whole=False)
            if not self._lane.accepts(opened.header._replace(to=None)) or has_lapsed(opened.header):
                return None
            if not (verdict := await self._store.verdict(opened.writer, WRITE, self._lane.space)).allowed:
                raise EntryRejected(verdict.reason)
            payload = (await self._store.fill(opened)).payload
        except EntryRejected as error:
            logger.warning("Entry %s was rejected: %s", entry_id, error)
            return None
        return payload if self._lane.filter.matches_payload(payload) else None

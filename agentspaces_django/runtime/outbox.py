"""Entries written inside `atomic()` wait in the database, and so share the transaction's fate."""

import logging
import threading
import time
from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import lru_cache, partial

from django.db import router
from django.db.models import QuerySet
from django.utils import timezone

from ..conf import settings
from ..exceptions import EntryRejected, FleetError
from ..group import connect
from ..models import OutboxEntry
from ..space.batcher import MOST_ITEMS, batches
from ..space.drafts import Draft, give_up
from ..space.envelope import Sealed
from ..space.faces import BLOCKING, block
from ..space.store import Store
from . import transactions

logger = logging.getLogger(__name__)

# A row this old was not sent by the process that committed it, or belongs to a long transaction.
# Sending it twice is harmless.
OVERDUE = timedelta(seconds=2)


def _rows() -> QuerySet[OutboxEntry]:
    return OutboxEntry.objects.using(router.db_for_write(OutboxEntry)).filter(group=settings().group)


class _Thread(threading.local):
    failed_at = 0.0


_thread = _Thread()


class _Delivery:
    def __init__(self, rows: list[OutboxEntry], stored: bool) -> None:
        self.rows = rows
        self.ids = {row.entry_id for row in rows}
        self._stored = stored
        self._made_at = time.monotonic()

    def __call__(self) -> None:
        if not self._stored:
            _rows().bulk_create(self.rows, batch_size=MOST_ITEMS)
        # Once one delivery of a commit has failed, the rest would each hold the caller up to learn the same.
        if _thread.failed_at > self._made_at:
            return
        try:
            _send(self.rows)
        except FleetError as error:
            _thread.failed_at = time.monotonic()
            logger.warning("Entries stay in the outbox, for a worker to send: %s", error)


def add(store: Store, drafts: Sequence[Draft], aliases: list[str]) -> None:
    """Sends `drafts` when the open transaction commits."""
    rows = [
        OutboxEntry(
            group=settings().group,
            entry_id=draft.header.id,
            envelope=sealed.envelope,
            blob=sealed.blob_data,
            owed=draft.owed,
            digest=draft.digest or "",
        )
        for draft, sealed in zip(drafts, store.seal(drafts), strict=True)
    ]
    own = _rows().db
    if own in aliases:
        _rows().bulk_create(rows, batch_size=MOST_ITEMS)
    delivery = _Delivery(rows, stored=own in aliases)
    transactions.OnCommit([own if own in aliases else aliases[0]], delivery, partial(give_up, drafts))


def uncommitted(ids: Collection[str]) -> str | None:
    """One of `ids` that the caller's own open transaction has yet to send."""
    for callback in transactions.waiting_callbacks():
        if isinstance(callback.then, _Delivery) and (shared := callback.then.ids.intersection(ids)):
            return shared.pop()
    return None


def waiting(ids: Sequence[str]) -> dict[str, OutboxEntry]:
    """Those of `ids` that are in the outbox."""
    found = (row for batch in batches(ids) for row in _rows().filter(entry_id__in=batch).defer("blob"))
    return {row.entry_id: row for row in found}


def send_cancelled(entry_id: str) -> None:
    """Cancels an unsent task by writing it as cancelled, so that sending it later changes nothing."""
    _send(list(_rows().filter(entry_id=entry_id)), cancelled=True)
    block(block(connect(BLOCKING)).cancel(entry_id))  # Someone else may have sent it first.


def count() -> int:
    return _rows().count()


@lru_cache(maxsize=4096)
def _report_once(entry_id: str, reason: str) -> None:
    logger.error("Outbox entry %s cannot be sent: %s", entry_id, reason)


def _send(rows: list[OutboxEntry], *, cancelled: bool = False) -> None:
    store = block(connect(BLOCKING))
    for batch in batches(rows, lambda row: len(row.envelope)):
        drafts, sealed = [], []
        for row in batch:
            try:
                opened = block(store.open(row.entry_id, bytes(row.envelope), whole=False))
            except EntryRejected as error:
                _report_once(row.entry_id, str(error))
                continue
            drafts.append(Draft(opened.header, b"", owed=row.owed, digest=row.digest or None))
            sealed.append(Sealed(bytes(row.envelope), opened.blob, bytes(row.blob) if opened.blob else b""))
        written = block(store.write_sealed(drafts, sealed, cancelled=cancelled))
        replies = dict(zip((d.header.id for d in drafts), written, strict=True))
        for entry_id, reply in replies.items():
            if reply == "conflict":
                logger.error("Task %s was not sent: its key was meanwhile used with other input", entry_id)
        _rows().filter(entry_id__in=[each for each, reply in replies.items() if reply != "full"]).delete()
        if "full" in replies.values():
            raise store.full()


def relay() -> None:
    """Sends what committed but never reached Redis."""
    overdue = _rows().filter(created__lt=timezone.now() - OVERDUE).order_by("pk")
    after = 0
    while page := list(overdue.filter(pk__gt=after).defer("blob")[:MOST_ITEMS]):
        after = page[-1].pk
        _send(page)

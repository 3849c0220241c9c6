"""Keeps each conversation's row in step with Redis. A chat only marks it as changed."""

from datetime import datetime, timedelta

from django.db import router, transaction
from django.db.models import QuerySet
from django.utils import timezone

from ..conf import settings
from ..group import connect
from ..models import ConversationRecord
from ..space.batcher import MOST_ITEMS
from ..space.conversations import Change, changes
from ..space.faces import BLOCKING, block
from . import transactions

_MOST_PAGES = 100  # Busy conversations change again all the time.


def life() -> int:
    """A conversation's time to live, in milliseconds."""
    return round(settings().memory.ttl * 1000)


def rows() -> QuerySet[ConversationRecord]:
    using = router.db_for_write(ConversationRecord)
    return ConversationRecord.objects.using(using).filter(group=settings().group)


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, timezone.now().tzinfo)


def _row(change: Change) -> ConversationRecord:
    assert change.about
    return ConversationRecord(
        digest=change.digest,
        group=settings().group,
        name=change.about.name,
        owner=change.about.owner or "",
        agent=change.about.agent,
        turns=change.turns,
        size=change.size,
        created=_time(change.created),
        updated=_time(change.updated),
        expires=timezone.now() + timedelta(milliseconds=change.life),
    )


def update() -> None:
    """Writes the rows of the conversations that have changed."""
    store = block(connect(BLOCKING))
    page = block(changes(store, [], life()))
    for _ in range(_MOST_PAGES):
        if not page:
            return
        with transaction.atomic(rows().db):
            rows().filter(digest__in=[each.digest for each in page]).delete()
            rows().bulk_create([_row(each) for each in page if each.about], ignore_conflicts=True)
        written, page = page, block(changes(store, page, life()))
        if len(written) < MOST_ITEMS:
            return


def _unwritten() -> dict[str, Change]:
    store, after = block(connect(BLOCKING)), 0
    found: dict[str, Change] = {}
    for _ in range(_MOST_PAGES):
        page = block(changes(store, [], life(), after))
        found |= {each.digest: each for each in page}
        if len(page) < MOST_ITEMS:
            break
        after = page[-1].version
    return found


def owned_by(owner: str) -> list[ConversationRecord]:
    """Latest first, and up to date even if no worker has written the rows yet."""
    # The caller's transaction might roll back, and would meanwhile hold locks on other owners' rows.
    if not block(transactions.open_aliases(BLOCKING)):
        update()
    newer = _unwritten()
    found = [_row(each) for each in newer.values() if each.about and (each.about.owner or "") == owner]
    found += (
        row for row in rows().filter(owner=owner, expires__gt=timezone.now()) if row.digest not in newer
    )
    return sorted(found, key=lambda row: row.updated, reverse=True)


def prune() -> None:
    if (expired := rows().filter(expires__lte=timezone.now())).exists():
        expired.delete()

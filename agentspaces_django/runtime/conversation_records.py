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


def life() -> int:
    """A conversation's time to live, in milliseconds."""
    return round(settings().memory.ttl * 1000)


def rows() -> QuerySet[ConversationRecord]:
    using = router.db_for_write(ConversationRecord)
    return ConversationRecord.objects.using(using).filter(group=settings().group)


def current() -> QuerySet[ConversationRecord]:
    return rows().filter(expires__gt=timezone.now())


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
    # The caller's transaction may yet roll back, so then the marks stay, for a worker to do this again.
    strike_off = not block(transactions.open_aliases(BLOCKING))
    page = block(changes(store, [], life()))
    for _ in range(100):  # Busy conversations change again all the time.
        if not page:
            return
        with transaction.atomic(rows().db):
            rows().filter(digest__in=[each.digest for each in page]).delete()
            rows().bulk_create([_row(each) for each in page if each.about], ignore_conflicts=True)
        if not strike_off:
            return
        written, page = page, block(changes(store, page, life()))
        if len(written) < MOST_ITEMS:
            return


def prune() -> None:
    if (expired := rows().filter(expires__lte=timezone.now())).exists():
        expired.delete()

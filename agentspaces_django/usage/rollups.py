"""Moves calls from Redis's log into the database, each exactly once."""

import time
from collections.abc import Iterator
from hashlib import blake2b

from django.db import router, transaction
from django.db.models import QuerySet

from ..conf import settings
from ..models import UsageCursor, UsageRollup
from . import periods
from .log import Page
from .records import Logged

NAMES = ("provider", "model", "peer", "agent", "owner", "tree")
COUNTS = (
    "calls",
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "reasoning_tokens",
    "estimated_calls",
    "unpriced_calls",
    "millionths",
    "trillionths",
)


def rows() -> QuerySet[UsageRollup]:
    """On the primary: a replica may lack calls that have already left Redis."""
    return UsageRollup.objects.using(router.db_for_write(UsageRollup)).filter(group=settings().group)


def _cursor() -> QuerySet[UsageCursor]:
    return UsageCursor.objects.using(rows().db).filter(group=settings().group)


def position() -> int:
    return _cursor().values_list("position", flat=True).first() or 0


def names_of(call: Logged) -> dict[str, str]:
    return dict(zip(NAMES, (call.provider, call.model, *call.who[:4]), strict=True))


def counts_of(call: Logged) -> tuple[int, ...]:
    """In the order of COUNTS."""
    return (1, *call.tokens, call.trillionths is None, *divmod(call.trillionths or 0, 10**6))


def _places(call: Logged) -> Iterator[tuple[object, ...]]:
    hour, (*names, tree) = periods.bounds("hour", call.at)[0], names_of(call).values()
    yield (hour, *names, "")
    if tree:
        yield (hour, *names, tree)


def add(page: Page) -> bool:
    """Adds a page that begins at the cursor. False, and nothing changes, if the cursor has moved since."""
    group, sums = settings().group, dict[tuple[object, ...], list[tuple[int, ...]]]()
    for call in page.calls:
        for place in _places(call):
            sums.setdefault(place, []).append(counts_of(call))
    places = {blake2b(ascii((group, place)).encode(), digest_size=16).hexdigest(): place for place in sums}
    if not page.after:
        _cursor().get_or_create(group=group)
    with transaction.atomic(rows().db):
        # This also locks the row, so there is one writer at a time.
        if not _cursor().filter(position=page.after).update(position=page.end):
            return False
        earlier = UsageRollup.objects.using(rows().db).filter(pk__in=places)
        known = {digest: counts for digest, *counts in earlier.values_list("pk", *COUNTS)}
        earlier.delete()
        rows().bulk_create(
            UsageRollup(
                digest=digest,
                group=group,
                position=page.end,
                **dict(zip(("hour", *NAMES), place, strict=True)),
                **dict(
                    zip(
                        COUNTS,
                        map(sum, zip(known.get(digest, [0] * len(COUNTS)), *sums[place], strict=True)),
                        strict=True,
                    )
                ),
            )
            for digest, place in places.items()
        )
    return True


def prune() -> None:
    rows().exclude(tree="").filter(hour__lt=time.time() - settings().usage.tree_retention - 3600).delete()

"""Bounded reads of votes, joins and epochs, which one bad entry or part does not stop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgpack

from ...coordination import gatherings
from ...coordination.gatherings import Attached, Gathering
from ...exceptions import EntryRejected, InvalidInput, Undecided
from ...space.envelope import Opened
from ...space.faces import block
from ...space.listing import Described
from ..tasks import display, rows
from ..tasks.detail import LARGEST_FETCHED

Row = dict[str, Any]

# Each part costs a signature check, about once a second.
PANEL_PARTS, PAGE_PARTS = 50, 500

MALFORMED = (InvalidInput, ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


class TooLarge(Exception):
    pass


def whole(opened: Opened | None) -> Opened:
    assert opened
    if opened.blob and opened.blob.size > LARGEST_FETCHED:
        raise TooLarge
    return block(rows.store().fill(opened))


def parts(entry_id: str, skip: int, most: int) -> list[Attached]:
    """One that is damaged has no envelope, so whoever opens it rejects it."""
    reply = block(rows.store().link.call("parts", {"id": entry_id, "after": skip, "limit": most}))
    found = []
    for packed in reply[4] if reply else ():
        found.append(Attached("", "", b""))
        with suppress(*MALFORMED):
            part_id, kind, envelope = msgpack.unpackb(packed, raw=True)
            found[-1] = Attached(part_id.decode(), kind.decode(), envelope + b"")
    return found


def read(entry: Described, most: int) -> Gathering:
    """With no more than the first `most` of its parts."""
    found = block(gatherings.read(rows.store(), entry.id, parts=False))
    if found is None:
        raise EntryRejected("it has no parts: it was written like any entry, or is no longer kept")
    if count := min(found.count, most):
        found.parts.extend(parts(entry.id, 0, count))
    return found


def seconds_left(found: Gathering) -> float:
    return max(found.due - found.now, 0)


def row(entry: Described, describe: Callable[[], Row]) -> Row:
    """What `describe` says of an entry, or else why nothing can be said."""
    known = {"id": entry.id, "space": entry.space, "lane": entry.lane, "state": entry.phase or entry.state}
    try:
        if entry.rejection:
            raise EntryRejected(entry.rejection)
        if entry.doubt:
            raise Undecided(entry.doubt)
        return known | describe()
    except EntryRejected as error:
        return known | {"problem": display.clip(f"Rejected, as {error}", 300)}
    except Undecided as error:
        return known | {"problem": display.clip(f"Not checked yet: {error}", 300)}
    except TooLarge:
        return known | {"problem": "It is too large to show"}
    except MALFORMED:  # The error's text may quote the payload.
        return known | {"problem": "It is malformed"}

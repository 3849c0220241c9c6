"""An entry on its way to Redis."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from . import names
from .envelope import INLINE_LIMIT, Header, Sealed
from .verdicts import WRITE


@dataclass(slots=True)
class Draft:
    """An entry that is ready to be sealed and written."""

    header: Header
    payload: bytes
    owed: bool = False  # It is a task, and waits however long that takes.
    digest: str | None = None  # Of a keyed task's input.
    token: str | None = None  # The fencing token of the take that writes it.
    awaited: bool | str = False  # This process wants to hear of its end; or the mailbox that does.
    quota: int | None = None  # How many entries that have one its tree may hold.
    unsent: Callable[[], None] | None = None  # Called if it turns out not to be written.
    operation: str = WRITE  # What its writer must be permitted in its space.


def give_up(drafts: Iterable[Draft]) -> None:
    for draft in drafts:
        if draft.unsent:
            draft.unsent()


def weight(draft: Draft) -> int:
    """Roughly the bytes that a draft adds to a script call."""
    size = len(draft.payload)
    return 1024 + (size if size <= INLINE_LIMIT else 0)


def placement(draft: Draft, sealed: Sealed) -> dict[str, Any]:
    """A sealed entry as the scripts take it: the little that Redis must know in the clear."""
    header = draft.header
    entry: dict[str, Any] = {"id": header.id, "envelope": sealed.envelope}
    if sealed.blob:
        entry["blob"] = sealed.blob.digest
    if not header.space:
        return entry
    entry["topic"] = topic = names.topic(header.space, header.type, header.lane)
    if header.to:
        entry["queue"] = names.addressed_queue(topic, header.to)
    if header.expires is not None:
        entry["lease"] = round((header.expires - time.time()) * 1000)
    if header.root:
        entry["root"] = header.root
    if header.echo:
        entry["echo"] = header.echo
    if header.keep is not None:
        entry["keep"] = max(round(header.keep * 1000), 1)
    if header.terms:
        entry |= header.terms
    if not header.answers:
        optional = {
            "parent": header.parent,
            "token": draft.token,
            "digest": draft.digest,
            "quota": draft.quota,
            "owed": draft.owed,
            "awaited": draft.awaited,
        }
        entry |= {name: value for name, value in optional.items() if value}
    return entry

"""Conversations in Redis: encrypted turns, in the order in which they ended."""

import json
import logging
from collections.abc import AsyncGenerator, Sequence
from typing import Any, NamedTuple

from ..exceptions import EntryRejected, lease_lost
from .batcher import MOST_ITEMS
from .lanes import Claim
from .store import Store

logger = logging.getLogger(__name__)

_ID_LENGTH = 32


class About(NamedTuple):
    name: str
    owner: str | None
    agent: str  # The one that added the latest turn.


class Change(NamedTuple):
    """A conversation as it is now. Times are in milliseconds. One that is gone has no `about`."""

    digest: str
    version: int
    about: About | None
    life: int
    turns: int
    size: int
    created: int
    updated: int


def digest_of(store: Store, name: str, owner: str | None) -> str:
    """Where a conversation is. The same name is another conversation for each owner."""
    return store.keyring.digest(b"conversation", json.dumps([owner, name]).encode())


async def remember(
    store: Store, about: About, turn: str, data: bytes, claim: Claim | None, *, life: int, most: int
) -> None:
    """Adds a turn, in place of any with the same id. With `claim`, only while that take holds."""
    digest = digest_of(store, about.name, about.owner)
    args = {
        "conversation": digest,
        "about": store.keyring.encrypt(f"conversation:{digest}", json.dumps(about).encode()),
        "turn": turn,
        "sealed": store.keyring.encrypt(f"conversation:{digest}:{turn}", data),
        "life": life,
        "most": most,
        **({"id": claim.id, "token": claim.token} if claim else {}),
    }
    reply = await store.link.call("remember", args, persist=bool(claim))
    if claim and reply != b"ok":
        raise lease_lost(claim.id, reply.decode())


async def turns(store: Store, digest: str, before: str = "", page: int = 100) -> AsyncGenerator[bytes, None]:
    """The turns that came before the one named, or all of them, newest first."""
    args = {"conversation": digest, "before": before, "limit": page}
    while True:
        following, rows = await store.link.call("recount", args)
        for row in rows:
            turn = row[:_ID_LENGTH].decode(errors="replace")
            try:
                data = store.keyring.decrypt(f"conversation:{digest}:{turn}", row[_ID_LENGTH:])
            except EntryRejected as error:
                logger.warning("A turn of conversation %s was rejected: %s", digest, error)
            else:
                yield data
        if not following:
            return
        args["from"] = following


async def erase(store: Store, digest: str, life: int) -> bool:
    return bool(await store.link.call("erase", {"conversation": digest, "life": life}))


async def changes(store: Store, written: Sequence[Change], life: int, after: int = 0) -> list[Change]:
    """Strikes off those that are `written` to the database, and gives the next page."""
    args = {"written": [each[:2] for each in written], "after": after, "limit": MOST_ITEMS, "life": life}
    return [_change(store, *row) for row in await store.link.call("changes", args)]


def _change(
    store: Store, digest: bytes, version: int, life: int, sealed: bytes | None, *numbers: Any
) -> Change:
    first, last, size, created, updated = (int(each or 0) for each in numbers)
    try:
        about = About(*json.loads(store.keyring.decrypt(f"conversation:{digest.decode()}", sealed or b"")))
    except EntryRejected:
        about = None
    return Change(digest.decode(), version, about, life, last - first + 1, size, created, updated)

"""Stores the long parts of a large body by their content.

A conversation sends its images again on every turn. Each is stored once, and lapses when no call has named it
for as long as a call may need it. The entry's payload is then a JSON list of texts and of [digest, size].
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from ..exceptions import EntryRejected
from ..space.envelope import INLINE_LIMIT, PIECE_SIZE
from ..space.store import Store

STORED = ":stored"  # The tag of such an entry.

LONG = 16 * 1024
_LONG_TEXT = re.compile(rb'"([^"]{%d,})' % LONG)


def _parts(body: bytes) -> Iterator[bytes]:
    at = 0
    for match in _LONG_TEXT.finditer(body):
        yield from (body[at : match.start(1)], match[1])
        at = match.end()
    yield body[at:]


async def pack(store: Store, body: bytes, life: float, *, must_fit: bool) -> tuple[bytes, dict[str, str]]:
    """The payload that stands for `body` for `life` seconds, and the tags that go with it."""
    if len(body) <= INLINE_LIMIT:
        return body, {}
    parts = [await _pack_part(store, part, life, must_fit) for part in _parts(body)]
    return to_json(parts), {STORED: str(len(body))}


async def _pack_part(store: Store, part: bytes, life: float, must_fit: bool) -> Any:
    if len(part) < LONG:
        with suppress(UnicodeDecodeError):
            return part.decode()
    digest, starts = store.keyring.digest(b"media", part), range(0, len(part), PIECE_SIZE)
    args = {"digest": digest, "life": round(life * 1000)}
    found = await store.link.call(
        "media_keep", args | {"pieces": len(starts), "room": must_fit and len(part)}
    )
    if found == b"full":
        raise store.full()
    for start in starts if found == b"absent" else ():
        data = store.keyring.encrypt(f"media:{digest}:{start}", part[start : start + PIECE_SIZE])
        await store.link.call("media_put", args | {"piece": start, "data": data})
    return digest, len(part)


async def unpack(store: Store, payload: bytes, tags: dict[str, str]) -> bytes:
    if STORED not in tags:
        return payload
    parts = from_json(payload)
    return b"".join(
        [each.encode() if isinstance(each, str) else await _fetch(store, *each) for each in parts]
    )


async def _fetch(store: Store, digest: str, size: int) -> bytes:
    with suppress(EntryRejected):
        pieces = []
        for start in range(0, size, PIECE_SIZE):
            sealed = await store.link.call("media_get", {"digest": digest, "piece": start})
            pieces.append(store.keyring.decrypt(f"media:{digest}:{start}", sealed or b""))
        if store.keyring.digest(b"media", part := b"".join(pieces)) == digest:
            return part
    await store.link.call("media_drop", {"digest": digest})  # So that the next sender stores it afresh.
    raise EntryRejected("a part of it is missing from Redis, or was altered")

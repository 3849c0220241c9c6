"""The log of calls in Redis, where each waits for the rollups and the sink."""

import logging
import re
import time
from collections.abc import AsyncGenerator
from typing import NamedTuple

import msgpack

from ..exceptions import EntryRejected
from ..space.keyring import Keyring
from ..space.store import Store
from ..space.verdicts import UnknownContentKey
from .records import Attribution, Logged, Tokens

logger = logging.getLogger(__name__)

PAGE = 500
ID_LENGTH = 32

# A call under a content key that this process lacks is left this long for a process that has it.
_KEY_PATIENCE = 60

# One name that the database refuses would hold up every call behind it.
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
_LENGTHS = (100, 200, 100, 301, 255, 64, 64)


def seal(
    keyring: Keyring, call_id: str, at: float, names: tuple[str, ...], tokens: Tokens, cost: int | None
) -> bytes:
    """`names` is the provider, the model and the attribution."""
    # MessagePack's integers end at 64 bits.
    packed = msgpack.packb([at, names, tokens, cost and str(cost)], unicode_errors="replace")
    return call_id.encode() + keyring.encrypt(f"usage:{call_id}", packed)


def _unseal(keyring: Keyring, position: int, sealed: bytes) -> Logged:
    call_id = sealed[:ID_LENGTH].decode(errors="replace")
    at, names, tokens, cost = msgpack.unpackb(keyring.decrypt(f"usage:{call_id}", sealed[ID_LENGTH:]))
    provider, model, *who = (
        _UNSTORABLE.sub("?", str(name or "")[:most]) for name, most in zip(names, _LENGTHS, strict=True)
    )
    return Logged(
        position, call_id, at, provider, model, Attribution(*who), Tokens(*tokens), cost and int(cost)
    )


class Page(NamedTuple):
    calls: list[Logged]
    after: int
    end: int


async def pages(store: Store, after: int) -> AsyncGenerator[Page, None]:
    """The calls beyond a position, oldest first."""
    while rows := await store.link.call("usage_read", {"after": after, "limit": PAGE}):
        calls, end, stuck = [], after, False
        for sealed, score in zip(rows[::2], rows[1::2], strict=True):
            position = int(float(score))
            try:
                calls.append(_unseal(store.keyring, position, sealed))
            except EntryRejected as error:
                if stuck := isinstance(error, UnknownContentKey) and (
                    position / 1e6 > time.time() - _KEY_PATIENCE
                ):
                    break
                logger.error("The usage of one call is left out, as %s", error)
            end = position
        if end > after:
            yield Page(calls, after, end)
        if stuck or len(rows) < 2 * PAGE:
            return
        after = end

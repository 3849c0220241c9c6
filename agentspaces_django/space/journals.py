"""The journals of tasks: encrypted values by key, which only a take's holder reads and writes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from ..exceptions import EntryRejected, lease_lost
from .batcher import Batcher, batches
from .envelope import PIECE_SIZE

if TYPE_CHECKING:
    from .keyring import Keyring
    from .lanes import Claim
    from .link import Link


class Journals:
    """A stored value is one byte that counts its further pieces, and then its first piece.

    Calls wait for Redis however long it takes: giving up would mean paying for the work again.
    """

    def __init__(self, link: Link, keyring: Keyring) -> None:
        self._link = link
        self._keyring = keyring
        self._batcher = Batcher(self._send)

    async def write(self, claim: Claim, values: Mapping[str, bytes]) -> None:
        """Makes all of `values` readable in one step, or raises LeaseLost."""
        heads = {}
        for key, value in values.items():
            sealed = self._keyring.encrypt(f"journal:{claim.id}:{key}", value)
            starts = range(PIECE_SIZE, len(sealed), PIECE_SIZE)
            heads[key] = head = bytes([len(starts)]) + sealed[:PIECE_SIZE]
            for number, start in enumerate(starts):
                await self._note(claim, {_piece(head, number): sealed[start : start + PIECE_SIZE]})
        await self._note(claim, heads)

    async def read(self, claim: Claim, key: str) -> bytes | None:
        head = await self._field(claim, key)
        if not head:
            return None
        pieces = [head[1:]]
        for number in range(head[0]):
            if (piece := await self._field(claim, _piece(head, number))) is None:
                raise EntryRejected("part of it is missing")
            pieces.append(piece)
        return self._keyring.decrypt(f"journal:{claim.id}:{key}", b"".join(pieces))

    async def _field(self, claim: Claim, field: str) -> bytes | None:
        args = {"id": claim.id, "token": claim.token, "field": field}
        reply, value = await self._link.call("recall", args, persist=True)
        if reply != b"ok":
            raise lease_lost(claim.id, reply.decode())
        return cast(bytes | None, value)

    async def _note(self, claim: Claim, values: dict[str, bytes]) -> None:
        note = {"id": claim.id, "token": claim.token, "values": values}
        reply = (await self._send([note]))[0] if self._link.face.blocking else await self._batcher.add(note)
        if reply != b"ok":
            raise lease_lost(claim.id, reply.decode())

    async def _send(self, notes: list[dict[str, Any]]) -> list[bytes]:
        replies = []
        for batch in batches(notes, lambda note: sum(map(len, note["values"].values()))):
            replies += await self._link.call("note", {"takes": batch}, persist=True)
        return replies


def _piece(head: bytes, number: int) -> str:
    # Named after the value's nonce, so a rewrite that is cut off leaves the old value whole.
    return f"{head[5:17].hex()}:{number}"

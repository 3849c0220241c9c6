"""The stored form of an entry: encrypted, then signed. docs/architecture.md specifies format 1."""

from __future__ import annotations

import os
from collections.abc import Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple

import msgpack

from ..exceptions import EntryRejected

if TYPE_CHECKING:
    from .keyring import Keyring

FORMAT = 1
_VERSION = bytes([FORMAT])
_CONTEXT = b"agentspaces entry 1\0"

# One signature covers the digests of this many entries. Each carries the list, so it verifies alone.
SIGNED_TOGETHER = 16
_DIGEST_SIZE = 16

# A larger payload is stored beside its envelope, in pieces, so that no script has to copy it whole.
INLINE_LIMIT = 64 * 1024
PIECE_SIZE = 512 * 1024


class Header(NamedTuple):
    """What is signed along with a payload. Fields are stored by position: add new ones last."""

    id: str
    space: str
    type: str
    tags: dict[str, str]
    to: str | None = None
    owner: str | None = None
    parent: str | None = None  # The task that submitted or returned it.
    root: str | None = None  # The task that its tree began with.
    depth: int = 0  # Submissions between it and the root.
    hops: int = 0  # Chained stages between it and the root.
    expires: float | None = None
    answers: str | None = None  # The task whose outcome it is.
    part: tuple[int, int] | None = None  # Its index among several outputs, and their number.
    echo: str | None = None  # The lane that returned it and must not take it.
    path: str | None = None  # A result's class, for callers that have imported it.
    agent: str = ""  # The signer's agent that wrote it, if a handler did.
    keep: float | None = None  # Seconds that it stays after its end, if not as long as results do.
    lane: str | None = None  # The reaction that this is a delivery to.
    origin: str | None = None  # Who wrote the entry that a delivery is a copy of.
    terms: dict[str, Any] | None = None  # How Redis is to treat it: see `place` and `attach` in the scripts.
    trace: str | None = None  # The W3C traceparent of its writer, then any tracestate after a space.


class Blob(NamedTuple):
    digest: str
    size: int


class Sealed(NamedTuple):
    envelope: bytes
    blob: Blob | None
    blob_data: bytes


class Opened(NamedTuple):
    header: Header
    peer: str
    payload: bytes  # Empty until the blob is fetched, if there is one.
    blob: Blob | None

    @property
    def writer(self) -> str:
        """`peer/agent`, or `peer` for code outside handlers."""
        return f"{self.peer}/{self.header.agent}" if self.header.agent else self.peer


def new_id() -> str:
    return os.urandom(16).hex()


def _digest(group: str, entry_id: str, body: bytes) -> bytes:
    return sha256(f"{group}\0{entry_id}\0".encode() + body).digest()[:_DIGEST_SIZE]


def seal(keyring: Keyring, entries: Sequence[tuple[Header, bytes]]) -> list[Sealed]:
    sealed = []
    pack = msgpack.Packer().pack
    for start in range(0, len(entries), SIGNED_TOGETHER):
        bodies, digests = [], b""
        for header, payload in entries[start : start + SIGNED_TOGETHER]:
            blob, data = None, b""
            if len(payload) > INLINE_LIMIT:
                data, payload = keyring.encrypt(f"blob:{header.id}", payload), b""
                blob = Blob(sha256(data).hexdigest(), len(data))
            body = keyring.encrypt(f"entry:{header.id}", pack((header, payload, blob)))
            bodies.append((body, blob, data))
            digests += _digest(keyring.group, header.id, body)
        signer, signature = keyring.sign(_CONTEXT + digests)
        for body, blob, data in bodies:
            sealed.append(Sealed(_VERSION + pack((signer, signature, digests, body)), blob, data))
    return sealed


def unseal(keyring: Keyring, entry_id: str, envelope: bytes) -> Opened:
    """Checks the signature, and only then decrypts."""
    if envelope[:1] != _VERSION:
        raise EntryRejected(f"it is not an envelope of format {FORMAT}")
    try:
        signer, signature, digests, body = msgpack.unpackb(envelope[1:])
        if digests.find(_digest(keyring.group, entry_id, body)) % _DIGEST_SIZE:
            raise EntryRejected("it is not the entry that was signed")
        peer = keyring.verify(signer, _CONTEXT + digests, signature)
        fields, payload, blob = msgpack.unpackb(keyring.decrypt(f"entry:{entry_id}", body), use_list=False)
        header = Header(*fields[: len(Header._fields)])
    except (ValueError, TypeError, AttributeError):
        raise EntryRejected("its envelope is malformed") from None
    if header.id != entry_id:
        raise EntryRejected("it is stored under another entry's id")
    return Opened(header, peer, payload, blob and Blob(*blob))


def unseal_blob(keyring: Keyring, opened: Opened, data: bytes) -> Opened:
    if opened.blob is None or sha256(data).hexdigest() != opened.blob.digest:
        raise EntryRejected("its payload is missing or was altered")
    return opened._replace(payload=keyring.decrypt(f"blob:{opened.header.id}", data))

"""The keys of one peer in one group, the cryptography done with them, and the rules that come with them."""

import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from hmac import compare_digest
from typing import NamedTuple, Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from nacl.bindings import crypto_sign, crypto_sign_seed_keypair
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from ..exceptions import EntryRejected
from .verdicts import UnknownContentKey, UnknownSigner, Verdict

# How old a process's keys and rules may be when it uses them.
FRESH_FOR = 1.0

_SIGNATURE_SIZE = 64


class Rules(Protocol):
    """`who` is `peer/agent`, or `peer` for code outside handlers."""

    def decided(self, who: str, operation: str, scope: str) -> Verdict | None:
        """The answer, if it can be given without blocking."""

    def decide(self, who: str, operation: str, scope: str) -> Verdict: ...

    def reconsider(self, who: str, operation: str, scope: str) -> Verdict:
        """Like `decide`, but it goes by no earlier answer."""

    def lists(self, surface: str, name: str) -> bool: ...

    def pauses(self, agent: str, space: str) -> bool: ...


class Trust(NamedTuple):
    """What the database says, at one moment."""

    seed: bytes
    signers: Mapping[bytes, str]  # The peer of each accepted public key.
    refused: Mapping[bytes, str]  # Why each other key is not accepted.
    content_keys: Sequence[bytes]  # The first encrypts.
    digest_key: bytes  # It never changes, as ids are made with it.
    rules: Rules


def derive(secret: bytes, purpose: str, size: int = 32) -> bytes:
    """An independent key for one purpose."""
    return blake2b(purpose.encode(), key=secret, digest_size=size).digest()


def key_from(text: str) -> bytes:
    """The key that a setting's text stands for."""
    return blake2b(text.strip().encode(), digest_size=32).digest()


def _signer_id(public_key: bytes) -> bytes:
    return blake2b(public_key, digest_size=8).digest()


class _Keys:
    def __init__(self, group: str, trust: Trust) -> None:
        self.trust = trust
        public, self.signing = crypto_sign_seed_keypair(trust.seed)
        self.signer = _signer_id(public)
        self._witness = derive(trust.seed, "witness")
        self.peers = {_signer_id(key): (name, VerifyKey(key)) for key, name in trust.signers.items()}
        self.refused = {_signer_id(key): reason for key, reason in trust.refused.items()}
        content = [derive(each, f"content:{group}") for each in trust.content_keys]
        self.content = {derive(each, "id", 4): each for each in content}
        self.current = next(iter(self.content.items()))
        self.digest = derive(trust.digest_key, f"digest:{group}")

    def witness(self, message: bytes, signature: bytes) -> bytes:
        """Only a holder of the signing key can make this, so to another holder it is as good as verifying."""
        return blake2b(signature + message, key=self._witness, digest_size=16).digest()


class Keyring:
    def __init__(self, group: str, peer: str, source: Callable[[], Trust]) -> None:
        """`source` may block. It gives the same object for as long as nothing changes."""
        self.group = group
        self.peer = peer
        self._source = source
        self._keys = _Keys(group, source())
        self.stale_at = time.monotonic() + FRESH_FOR
        self._expiries = 0
        self.forked()

    def forked(self) -> None:
        self.watched = False  # A thread keeps it fresh, so its users need not.
        self._lock = threading.Lock()

    @property
    def trust(self) -> Trust:
        return self._keys.trust

    @property
    def fingerprints(self) -> list[str]:
        return [derive(each, "fingerprint", 8).hex() for each in self._keys.content.values()]

    def is_stale(self) -> bool:
        return not self.watched and time.monotonic() > self.stale_at

    def expire(self) -> None:
        self._expiries += 1
        self.stale_at = -math.inf

    def refresh(self, asked_at: float = math.inf) -> None:
        """Reads the source, unless another thread began to after `asked_at`."""
        with self._lock:
            if asked_at > self.stale_at - FRESH_FOR:
                started, expiries = time.monotonic(), self._expiries
                if (trust := self._source()) is not self.trust:
                    self._keys = _Keys(self.group, trust)
                if expiries == self._expiries:  # Or else it may have been read just before a change.
                    self.stale_at = started + FRESH_FOR

    def digest(self, *parts: bytes) -> str:
        """A stable name for `parts` that tells an outsider nothing about them."""
        state = blake2b(key=self._keys.digest, digest_size=16)
        for part in parts:
            state.update(len(part).to_bytes(8))
            state.update(part)
        return state.hexdigest()

    def sign(self, message: bytes) -> tuple[bytes, bytes]:
        """The id of the key, and the signature with its witness."""
        keys = self._keys
        signature = crypto_sign(message, keys.signing)[:_SIGNATURE_SIZE]
        return keys.signer, signature + keys.witness(message, signature)

    def verify(self, signer: bytes, message: bytes, signature: bytes) -> str:
        """The name of the peer that signed `message`."""
        keys = self._keys
        if signer not in keys.peers:
            raise UnknownSigner(
                keys.refused.get(signer, "it is signed by a key that belongs to no known peer")
            )
        name, key = keys.peers[signer]
        signature, witness = signature[:_SIGNATURE_SIZE], signature[_SIGNATURE_SIZE:]
        if signer != keys.signer or not compare_digest(witness, keys.witness(message, signature)):
            _verify(key, message, signature)
        return name

    # Each place has its own key. That binds a ciphertext to it, and keeps every key far below the number
    # of messages at which random GCM nonces might repeat.
    def encrypt(self, place: str, plaintext: bytes) -> bytes:
        (key_id, key), nonce = self._keys.current, os.urandom(12)
        return key_id + nonce + AESGCM(derive(key, place)).encrypt(nonce, plaintext, None)

    def decrypt(self, place: str, sealed: bytes) -> bytes:
        key = self._keys.content.get(sealed[:4])
        if key is None:
            raise UnknownContentKey("it is encrypted under a content key that this process lacks")
        try:
            return AESGCM(derive(key, place)).decrypt(sealed[4:16], memoryview(sealed)[16:], None)
        except (InvalidTag, ValueError):
            raise EntryRejected("it was altered, or moved from another place") from None


# Entries sealed together share a signature, and usually arrive together.
@lru_cache(maxsize=256)
def _verify(key: VerifyKey, message: bytes, signature: bytes) -> None:
    try:
        key.verify(message, signature)
    except CryptoError:
        raise EntryRejected("its signature is not valid") from None

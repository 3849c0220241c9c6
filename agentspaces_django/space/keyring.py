"""The keys of one peer in one group, and the cryptography done with them."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from hashlib import blake2b

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from ..exceptions import EntryRejected


class UnknownSigner(EntryRejected):
    """The signing key is not among the peers last read from the database."""


def derive(secret: bytes, purpose: str, size: int = 32) -> bytes:
    """An independent key for one purpose."""
    return blake2b(purpose.encode(), key=secret, digest_size=size).digest()


def _signer_id(public_key: bytes) -> bytes:
    return blake2b(public_key, digest_size=8).digest()


class Keyring:
    def __init__(
        self,
        group: str,
        peer: str,
        signing_seed: bytes,
        content_key: bytes,
        load_peers: Callable[[], Mapping[str, bytes]],
    ) -> None:
        """`load_peers` gives the public key of each trusted peer, by name. It may block."""
        self.group = group
        self.peer = peer
        self._signing_key = SigningKey(signing_seed)
        self.signer = _signer_id(bytes(self._signing_key.verify_key))
        self._content_key = derive(content_key, f"content:{group}")
        self._digest_key = derive(content_key, f"digest:{group}")
        self._key_id = derive(self._content_key, "id", 4)
        self.fingerprint = derive(self._content_key, "fingerprint", 8).hex()
        self._load_peers = load_peers
        self._peers: dict[bytes, tuple[str, VerifyKey]] = {}
        self.reload_peers()

    def reload_peers(self) -> None:
        self._peers = {_signer_id(key): (name, VerifyKey(key)) for name, key in self._load_peers().items()}

    def digest(self, *parts: bytes) -> str:
        """A stable name for `parts` that tells an outsider nothing about them."""
        state = blake2b(key=self._digest_key, digest_size=16)
        for part in parts:
            state.update(len(part).to_bytes(8))
            state.update(part)
        return state.hexdigest()

    def sign(self, message: bytes) -> bytes:
        return self._signing_key.sign(message).signature

    def verify(self, signer: bytes, message: bytes, signature: bytes) -> str:
        """The name of the peer that signed `message`."""
        if signer not in self._peers:
            raise UnknownSigner("it is signed by a key that belongs to no known peer")
        name, key = self._peers[signer]
        _verify(key, message, signature)
        return name

    # Each place has its own key. That binds a ciphertext to it, and keeps every key far below the number
    # of messages at which random GCM nonces might repeat.
    def encrypt(self, place: str, plaintext: bytes) -> bytes:
        nonce = os.urandom(12)
        return self._key_id + nonce + AESGCM(derive(self._content_key, place)).encrypt(nonce, plaintext, None)

    def decrypt(self, place: str, sealed: bytes) -> bytes:
        if sealed[:4] != self._key_id:
            raise EntryRejected("it is encrypted under another content key")
        try:
            cipher = AESGCM(derive(self._content_key, place))
            return cipher.decrypt(sealed[4:16], memoryview(sealed)[16:], None)
        except (InvalidTag, ValueError):
            raise EntryRejected("it was altered, or moved from another place") from None


# Entries sealed together share a signature, and usually arrive together.
@lru_cache(maxsize=256)
def _verify(key: VerifyKey, message: bytes, signature: bytes) -> None:
    try:
        key.verify(message, signature)
    except CryptoError:
        raise EntryRejected("its signature is not valid") from None

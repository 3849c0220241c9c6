"""What an operator does to peers and keys. The admin and `manage.py fleet` both call these."""

import secrets as random

from django.db import transaction
from nacl.signing import SigningKey

from ..conf import settings
from ..exceptions import InvalidInput
from ..models import Peer, PeerKey, Secret
from ..models.keys import is_public_key
from . import secrets

# Every process has read a new content key by the time that any encrypts with it.
ACTIVATION_DELAY = 5.0


def public_key_of(seed: bytes) -> str:
    return bytes(SigningKey(seed).verify_key).hex()


def approve(key: PeerKey) -> None:
    """Accepts what the key signs, and lets its holder read the group's data."""
    if not is_public_key(key.public_key):
        raise InvalidInput(f"{key.public_key} is not an Ed25519 public key.")
    with transaction.atomic(secrets.database()):
        secrets.require_shared()
        key.state = PeerKey.State.APPROVED
        key.save(update_fields=["state"])
        secrets.share()


def revoke_key(key: PeerKey) -> None:
    """Refuses all that the key has signed, waiting work included."""
    key.state = PeerKey.State.REVOKED
    key.save(update_fields=["state"])


def set_revoked(peer: Peer, revoked: bool) -> None:
    with transaction.atomic(secrets.database()):
        peer.revoked = revoked
        peer.save(update_fields=["revoked"])
        if not revoked:
            secrets.share()


def add_key(peer: Peer) -> PeerKey:
    """Makes a key whose private half is protected by SECRET_KEY."""
    with transaction.atomic(secrets.database()):
        secrets.require_shared()
        secret, seed = secrets.create(Secret.Purpose.SIGNING, f"signing {random.token_hex(8)}")
        return peer.keys.create(public_key=public_key_of(seed), state=PeerKey.State.APPROVED, secret=secret)


def rotate(peer: Peer) -> PeerKey:
    """Has the peer sign with a new key. The old stays approved, for the work that it has signed."""
    if not peer.keys.exclude(secret=None).exists():
        raise InvalidInput(
            f"Peer {peer.name!r} holds its own key. Give it a new PEER_KEY, and approve that when it appears."
        )
    return add_key(peer)


def rotate_content_key() -> None:
    """Has all that is written from now on encrypted under a new key, which revoked peers do not get."""
    if settings().content_key:
        raise InvalidInput(
            "AGENTSPACES['CONTENT_KEY'] is set, so the content key is rotated in the settings."
        )
    with transaction.atomic(secrets.database()):
        secrets.require_shared()
        secrets.create(Secret.Purpose.CONTENT, f"content {random.token_hex(8)}", ACTIVATION_DELAY)
        secrets.share()

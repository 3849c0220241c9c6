"""Random keys, stored wrapped under SECRET_KEY, so that changing it changes no key that work depends on."""

import base64
import os
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings as django_settings
from django.db import DatabaseError, IntegrityError, connections, router, transaction
from django.utils.crypto import salted_hmac
from nacl.signing import SigningKey

from ..conf import settings
from ..exceptions import Misconfigured
from ..models import Peer, Secret, Wrapping
from ..space.keyring import Keyring, derive


def database() -> str:
    """Keys are read where they are written: a replica may lag."""
    return router.db_for_write(Secret)


def _wrapper(secret_key: str | bytes) -> Fernet:
    key = salted_hmac("agentspaces_django.wrapping", "", secret_key, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def _unwrap(wrapper: Fernet | MultiFernet, wrappings: list[Wrapping]) -> bytes | None:
    for wrapping in wrappings:
        with suppress(InvalidToken):
            return wrapper.decrypt(wrapping.wrapped)
    return None


def _refuse_in_transaction(using: str, what: str) -> None:
    # A rollback would take back a key that entries in Redis already depend on.
    if connections[using].in_atomic_block:
        raise Misconfigured(f"{what} is not in the database yet. Run `manage.py migrate`, which adds it.")


def _secret(purpose: str, using: str) -> bytes:
    current = _wrapper(django_settings.SECRET_KEY)
    stored = Wrapping.objects.using(using).filter(secret__purpose=purpose)
    if not stored.exists():
        _refuse_in_transaction(using, f"The fleet's {purpose} key")
        with suppress(IntegrityError), transaction.atomic(using):  # Another process may get there first.
            secret = Secret.objects.using(using).create(purpose=purpose)
            stored.create(secret=secret, wrapped=current.encrypt(os.urandom(32)).decode())
    wrappings = list(stored)
    if key := _unwrap(current, wrappings):
        return key
    key = _unwrap(MultiFernet([current, *map(_wrapper, django_settings.SECRET_KEY_FALLBACKS)]), wrappings)
    if key is None:
        raise Misconfigured(
            f"SECRET_KEY does not unlock the fleet's {purpose} key. If you changed it, list the old one in "
            f"SECRET_KEY_FALLBACKS and run `manage.py migrate`."
        )
    wrapped = current.encrypt(key).decode()
    transaction.on_commit(lambda: stored.create(secret_id=wrappings[0].secret_id, wrapped=wrapped), using)
    return key


def _peers() -> dict[str, bytes]:
    rows = Peer.objects.using(database()).values_list("name", "public_key")
    return {name: bytes.fromhex(key) for name, key in rows}


def _register(name: str, seed: bytes, using: str) -> None:
    public_key = bytes(SigningKey(seed).verify_key).hex()
    peers = Peer.objects.using(using)
    if not peers.filter(name=name).exists():
        _refuse_in_transaction(using, f"Peer {name!r}")
    peer, _ = peers.get_or_create(name=name, defaults={"public_key": public_key})
    if peer.public_key != public_key:
        raise Misconfigured(f"Peer {name!r} is registered with another key. Change AGENTSPACES['PEER'].")


def load_keyring() -> Keyring:
    """This peer's keys, made and registered if this is their first use."""
    using, peer = database(), settings().peer
    try:
        content_key = _secret(Secret.Purpose.CONTENT, using)
        seed = derive(_secret(Secret.Purpose.SIGNING, using), f"peer:{peer}")
        _register(peer, seed, using)
    except DatabaseError as error:
        raise Misconfigured(
            f"The fleet's keys could not be read from the database ({error}). Has `manage.py migrate` run?"
        ) from error
    return Keyring(settings().group, peer, seed, content_key, _peers)

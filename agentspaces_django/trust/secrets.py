"""Random keys, stored wrapped, so that changing SECRET_KEY changes no key that work depends on."""

import base64
import os
from contextlib import suppress
from datetime import timedelta

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings as django_settings
from django.db import IntegrityError, router, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac
from nacl.public import SealedBox
from nacl.signing import SigningKey, VerifyKey

from ..exceptions import Misconfigured
from ..models import PeerKey, Secret, Wrapping

SHARED = (Secret.Purpose.CONTENT, Secret.Purpose.DIGEST)


def database() -> str:
    """Keys and rules are read where they are written: a replica may lag."""
    return router.db_for_write(Secret)


def _wrappers() -> list[Fernet]:
    """Under SECRET_KEY, and then its fallbacks."""
    texts = [django_settings.SECRET_KEY, *django_settings.SECRET_KEY_FALLBACKS]
    keys = (
        salted_hmac("agentspaces_django.wrapping", "", each, algorithm="sha256").digest() for each in texts
    )
    return [Fernet(base64.urlsafe_b64encode(each)) for each in keys]


def _unwrap(secret: Secret, wrappers: list[Fernet]) -> bytes | None:
    for wrapper in wrappers:
        for wrapping in secret.wrappings.all():
            with suppress(InvalidToken):
                return wrapper.decrypt(wrapping.wrapped)
    return None


def create(purpose: str, name: str, delay: float = 0) -> tuple[Secret, bytes]:
    """It is wrapped under the fallbacks too, for processes that a rolling deploy has yet to replace."""
    key, using = os.urandom(32), database()
    with transaction.atomic(using):
        active_from = timezone.now() + timedelta(seconds=delay)
        secret = Secret.objects.using(using).create(purpose=purpose, name=name, active_from=active_from)
        for wrapper in _wrappers():
            Wrapping.objects.using(using).create(secret=secret, wrapped=wrapper.encrypt(key).decode())
    return secret, key


def unlock(secret: Secret) -> bytes:
    if key := _unwrap(secret, _wrappers()):
        return key
    raise Misconfigured(
        f"SECRET_KEY does not unlock the fleet's {secret.purpose} key. If you changed it, list the old one "
        f"in SECRET_KEY_FALLBACKS and run `manage.py migrate`. A peer that must not share SECRET_KEY needs "
        f"AGENTSPACES['PEER_KEY']."
    )


def require_shared() -> None:
    """Makes the group's secrets if no peer has yet, and refuses a SECRET_KEY that does not unlock them.

    What such a process added, no other could unlock.
    """
    stored = Secret.objects.using(database())
    for purpose in SHARED:
        if not stored.filter(purpose=purpose).exists():
            with suppress(IntegrityError):  # Another process may get there first.
                create(purpose, purpose)
        unlock(stored.filter(purpose=purpose).earliest("pk"))


def receive(secret: Secret, recipient: PeerKey, seed: bytes) -> bytes | None:
    """A secret as it was shared with a peer that has a key of its own."""
    for wrapping in secret.wrappings.all():
        if wrapping.recipient_id == recipient.pk:
            return SealedBox(SigningKey(seed).to_curve25519_private_key()).decrypt(
                bytes.fromhex(wrapping.wrapped)
            )
    return None


def rewrap() -> None:
    """Wraps under SECRET_KEY each secret that only a fallback unlocks."""
    using, (current, *fallbacks) = database(), _wrappers()
    for secret in Secret.objects.using(using).prefetch_related("wrappings") if fallbacks else ():
        if not _unwrap(secret, [current]) and (key := _unwrap(secret, fallbacks)):
            Wrapping.objects.using(using).create(secret=secret, wrapped=current.encrypt(key).decode())


def share() -> None:
    """Gives each approved peer that has a key of its own the secrets that it lacks."""
    using = database()
    keys = PeerKey.objects.using(using).filter(state=PeerKey.State.APPROVED, secret=None, peer__revoked=False)
    for secret in Secret.objects.using(using).filter(purpose__in=SHARED).prefetch_related("wrappings"):
        for recipient in keys.exclude(wrapping__secret=secret):
            box = SealedBox(VerifyKey(bytes.fromhex(recipient.public_key)).to_curve25519_public_key())
            wrapped = box.encrypt(unlock(secret)).hex()
            Wrapping.objects.using(using).create(secret=secret, recipient=recipient, wrapped=wrapped)

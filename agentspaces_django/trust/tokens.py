"""Bearer tokens. They are 256 random bits, so a plain hash protects them at rest."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from ..models import Token


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def issue(user: Any, name: str = "", lifetime: float | None = None) -> str:
    """A new token for `user`. It cannot be shown again."""
    token = f"asp_{secrets.token_urlsafe(32)}"
    expires = None if lifetime is None else timezone.now() + timedelta(seconds=lifetime)
    Token.objects.create(user=user, name=name, digest=_digest(token), expires=expires)
    return token


def bearer(token: str) -> Any | None:
    """The active user whom `token` belongs to, if it is still valid."""
    valid = Token.objects.filter(Q(expires=None) | Q(expires__gt=timezone.now()), digest=_digest(token))
    found = valid.select_related("user").first()
    return found.user if found and found.user.is_active else None

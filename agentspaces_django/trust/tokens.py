"""Bearer tokens. They are 256 random bits, so a plain hash protects them at rest."""

import hashlib
import secrets
import time
from datetime import timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db import close_old_connections
from django.db.models import Q
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from ..exceptions import InvalidInput
from ..models import Token
from ..space.faces import Face

# How long what the database said of a token is believed.
BELIEVED_FOR = 1.0
MOST_REMEMBERED = 10_000

_recent: dict[str, tuple[Any, float]] = {}


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def holder(login: str) -> Any:
    """The user with that login name, if a token of theirs would work."""
    try:
        user = get_user_model()._default_manager.get_by_natural_key(login)
    except (ObjectDoesNotExist, ValidationError, ValueError):  # The login field may not be text.
        raise InvalidInput(f"There is no user {login!r}.") from None
    if not user.is_active:
        raise InvalidInput(f"User {login!r} is not active, so a token would not work.")
    return user


@sensitive_variables()
def mint(row: Token) -> str:
    """Saves a new row, and gives the token that it stands for."""
    token = f"asp_{secrets.token_urlsafe(32)}"
    row.digest = _digest(token)
    row.save()
    return token


def issue(user: Any, name: str = "", lifetime: float | None = None) -> str:
    """A new token for `user`. It cannot be shown again."""
    expires = None if lifetime is None else timezone.now() + timedelta(seconds=lifetime)
    return mint(Token(user=user, name=name, expires=expires))


def bearer(token: str) -> Any | None:
    """The active user whom `token` belongs to, if it is still valid."""
    valid = Token.objects.filter(Q(expires=None) | Q(expires__gt=timezone.now()), digest=_digest(token))
    found = valid.select_related("user").first()
    return found.user if found and found.user.is_active else None


@sensitive_variables()
async def recent_bearer(face: Face, token: str) -> Any | None:
    """As `bearer`, with one query a second for each token. Requests share the user: do not change it."""
    user, until = _recent.get(_digest(token), (None, 0.0))
    return user if time.monotonic() < until else await face.sync(_recheck, token, face.blocking)


@sensitive_variables()
def _recheck(token: str, in_request: bool) -> Any | None:
    digest, asked_at = _digest(token), time.monotonic()
    user, until = _recent.get(digest, (None, 0.0))
    if asked_at < until:  # A request ahead of this one in the queue has asked.
        return user
    try:
        user = bearer(token)
    finally:
        if not in_request:  # Nothing else will end this thread's connection.
            close_old_connections()
    if len(_recent) >= MOST_REMEMBERED:
        _recent.clear()
    _recent[digest] = user, asked_at + BELIEVED_FOR
    return user

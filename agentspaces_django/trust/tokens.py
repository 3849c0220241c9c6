"""Bearer tokens. They are 256 random bits, so a plain hash protects them at rest."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db.models import Q
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from ..exceptions import InvalidInput
from ..models import Token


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

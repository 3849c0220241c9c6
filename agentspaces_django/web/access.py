"""Who an outside caller is, and which tasks are theirs."""

import logging
from collections.abc import Iterable, Mapping
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Literal, Protocol
from urllib.parse import urlsplit

from django.conf import settings as django_settings
from django.contrib import auth
from django.http.cookie import parse_cookie
from django.utils.http import is_same_domain

from ..conf import extension, settings
from ..space.envelope import Header
from ..space.faces import AWAITING, Face
from ..trust import tokens

logger = logging.getLogger(__name__)

Action = Literal["watch", "cancel"]


class TaskAccess(Protocol):
    """Named by TASK_ACCESS. It may use the ORM."""

    def allows(self, user: Any, task: Header, action: Action) -> bool:
        """`task` has `.id`, `.owner`, `.type`, `.space`, `.tags` and `.parent`, as its writer signed them."""


class OwnerOnly:
    def allows(self, user: Any, task: Header, action: Action) -> bool:
        return task.owner == str(user.pk)


def may(user: Any, task: Header, action: Action) -> bool:
    return bool(extension(settings().task_access).allows(user, task, action))


def admits(user: Any, task: Header, action: Action) -> bool:
    """As `may`, but a rule that raises refuses: a 500 would tell the caller that the task exists."""
    try:
        return may(user, task, action)
    except Exception:
        logger.exception("TASK_ACCESS failed for task %s, so the request was refused", task.id)
        return False


def headers_of(raw: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """ASGI's headers by name. Over HTTP/2, each cookie may have a header of its own."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in raw:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
        separator = "; " if name == "cookie" else ","
        headers[name] = headers[name] + separator + value if name in headers else value
    return headers


def bearer_token(headers: Mapping[str, str]) -> str | None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


async def token_holder(headers: Mapping[str, str], face: Face = AWAITING) -> Any | None:
    """The user behind a bearer token, with no query per request. A revocation bites within 2 s."""
    token = bearer_token(headers)
    return await tokens.recent_bearer(face, token) if token else None


def authenticate(headers: Mapping[str, str]) -> Any | None:
    """The user behind a bearer token or, when there is none, a session cookie. It asks the database anew."""
    if (token := bearer_token(headers)) is not None:
        return tokens.bearer(token)
    key = parse_cookie(headers.get("cookie", "")).get(django_settings.SESSION_COOKIE_NAME)
    if not key:
        return None
    session = import_module(django_settings.SESSION_ENGINE).SessionStore(key)
    # On a stale hash Django flushes or re-keys the session. A socket cannot set the new cookie.
    session.flush = session.cycle_key = lambda: None
    user = auth.get_user(SimpleNamespace(session=session))  # type: ignore[arg-type]
    return user if user.is_authenticated and user.is_active else None


def origin_is_trusted(headers: Mapping[str, str], secure: bool) -> bool:
    """The rule of Django's CSRF check: this host, or one in CSRF_TRUSTED_ORIGINS.

    ALLOWED_HOSTS is no guide, as it is often '*'. Browsers always send Origin; other clients need not.
    A connection that does not look `secure` may still be, as far as a proxy, so either scheme passes then.
    """
    if "origin" not in headers:
        return True
    try:
        origin = urlsplit(headers["origin"])
    except ValueError:
        return False
    same_host = origin.netloc and origin.netloc.lower() == headers.get("host", "").lower()
    if same_host and (origin.scheme == "https" or not secure):
        return True
    return any(
        trusted.scheme == origin.scheme and is_same_domain(origin.netloc, trusted.netloc.lstrip("*"))
        for trusted in map(urlsplit, django_settings.CSRF_TRUSTED_ORIGINS)
    )

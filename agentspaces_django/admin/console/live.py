"""Fragments: parts of a console page that live.js keeps up to date."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from django.middleware.csrf import get_token
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from ...exceptions import FleetError
from ..pages import can

logger = logging.getLogger(__name__)

Draw = Callable[[Any, dict[str, str]], str]

# A socket has no request to take a token from. `embed` fills it in, and so does live.js.
_BLANK_TOKEN = "blank"
_TOKEN_FIELD = '<input type="hidden" name="csrfmiddlewaretoken" value="{}">'


@dataclass(frozen=True)
class Fragment:
    name: str
    draw: Draw
    permission: str

    def admits(self, user: Any) -> bool:
        return can(user, "view_fleet") and can(user, self.permission)

    def html(self, user: Any, params: dict[str, str]) -> str:
        """What it shows now. If that fails, a note that says so."""
        try:
            return self.draw(user, dict(params))
        except FleetError as error:
            return note(str(error))
        except (Http404, PermissionDenied):
            return note("This no longer exists, or you may not see it.")
        except Exception as error:
            return failure(f"fragment {self.name!r}", error)


fragments: dict[str, Fragment] = {}


def fragment(name: str, permission: str = "view_fleet") -> Callable[[Draw], Draw]:
    """Serves `(user, params) -> HTML` to `<div data-live="name" data-params='{...}'>`, about once a second.

    `params` come from the browser: check them as you would a query string. Give each row of a list an `id`
    or a `data-key`, so that it keeps its state when it moves.
    """

    def add(draw: Draw) -> Draw:
        fragments[name] = Fragment(name, draw, permission)
        return draw

    return add


def html(template: str, context: Mapping[str, Any]) -> str:
    """Renders a fragment's template, in which `{% csrf_token %}` works."""
    return render_to_string(template, {**context, "csrf_token": _BLANK_TOKEN})


def embed(request: HttpRequest, name: str, params: Mapping[str, str] | None = None) -> SafeString:
    """A fragment's element with its content, so that the page is complete without the socket."""
    found, params = fragments[name], dict(params or {})
    if not found.admits(request.user):
        raise PermissionDenied
    content = found.html(request.user, params).replace(
        _TOKEN_FIELD.format(_BLANK_TOKEN), _TOKEN_FIELD.format(get_token(request))
    )
    return format_html(
        '<div data-live="{}" data-params="{}">{}</div>', name, json.dumps(params), mark_safe(content)
    )


def note(text: str) -> SafeString:
    return format_html('<p class="errornote">{}</p>', text)


def failure(what: str, error: Exception) -> SafeString:
    """Call it while handling `error`, whose text may hold a payload and so goes only to the log."""
    _log_once(what, type(error).__qualname__)
    return note("This part of the page could not be drawn. The server's log says why.")


@lru_cache(maxsize=64)
def _log_once(what: str, kind: str) -> None:
    """It would otherwise be logged every second, for every open tab."""
    logger.exception("Could not draw the console's %s", what)

"""Times, sizes and payloads as short text. Templates escape all of it."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError

from ...space.payloads import parse_for_display
from ..console.figures import age

MOST_CHARS = 20_000
SECOND = 1_000_000  # Positions, and so all times here, are in microseconds.


def type_name(name: str) -> str:
    """The fleet's own types, without the prefix that keeps them apart from a project's."""
    return name.removeprefix("fleet.")


def now() -> int:
    return time.time_ns() // 1000


def moment(micros: int) -> datetime | None:
    return datetime.fromtimestamp(micros / SECOND, UTC) if 0 < micros < 2**57 else None


def span(micros: float) -> str:
    seconds = max(micros, 0) / SECOND
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else age(seconds)


def clip(value: object, most: int = MOST_CHARS) -> str:
    """Text that a page can hold: JSON may carry half a surrogate pair, which UTF-8 cannot."""
    text = str(value)
    if len(text) > most:
        text = f"{text[:most]}… [{len(text) - most:,} more characters]"
    return text.encode(errors="replace").decode()


def pretty(payload: bytes, most: int = MOST_CHARS) -> str:
    if len(payload) <= 5 * most:
        with suppress(ValueError, RecursionError):
            return clip(json.dumps(parse_for_display(payload), indent=2, ensure_ascii=False), most)
    return clip(payload.decode(errors="replace"), most)


def whole_number(text: str | None) -> int:
    """From a query string, where anything else counts as 0."""
    return int(text) if text and len(text) <= 16 and text.isascii() and text.isdigit() else 0


def owner_names(owners: Iterable[str | None]) -> dict[str | None, str]:
    """An owner that is no user's primary key stands for itself."""
    model = get_user_model()
    names: dict[str | None, str] = {each: clip(each, 255) for each in owners if each}
    keys: list[Any] = []
    for each in names:
        with suppress(ValidationError):
            keys.append(key := model._meta.pk.to_python(each))
            if isinstance(key, int) and key.bit_length() > 63:  # SQLite raises.
                keys.pop()
    return names | {str(user.pk): user.get_username() for user in model._default_manager.filter(pk__in=keys)}

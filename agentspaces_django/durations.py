"""Durations as users write them."""

import re
from datetime import timedelta
from functools import lru_cache

from .exceptions import InvalidInput

Duration = float | str | timedelta

LONGEST = timedelta(days=3650).total_seconds()

# The parser reads a number such as "1.2.3" or "." as zero.
_BAD_NUMBER = re.compile(r"\.\d*\.|(?<!\d)\.(?!\d)")


@lru_cache(maxsize=256)
def _parsed(text: str) -> object:
    import pytimeparse2  # Every command reads the settings, and most give no duration as text.

    return pytimeparse2.parse(text)


def seconds(duration: Duration, name: str, *, allow_zero: bool = False) -> float:
    """`duration` in seconds. `name` is what the error calls it."""
    value: object = duration
    if isinstance(duration, timedelta):
        value = duration.total_seconds()
    elif isinstance(duration, str) and not _BAD_NUMBER.search(duration):
        value = _parsed(duration)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidInput(
            f"{name}={duration!r} is not a duration. Give seconds, a timedelta, "
            f"or text such as '500ms', '2m' or '12h'."
        )
    if not (0 if allow_zero else 0.001) <= value <= LONGEST:
        least = "zero" if allow_zero else "1 ms"
        raise InvalidInput(f"{name}={duration!r} is out of range: it must be from {least} to ten years.")
    return float(value)


def patience(timeout: Duration | None) -> float:
    """A `timeout=` argument in seconds, where None waits for ever."""
    return float("inf") if timeout is None else seconds(timeout, "timeout", allow_zero=True)

"""The one task that every system runs."""

import time


def echo(number: int, text: str) -> list[object]:
    """Gives back its input, so that results can be checked, and the time, so that they can be timed."""
    return [number, text, time.time()]

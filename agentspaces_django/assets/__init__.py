"""Data assets."""

from typing import Any


def agents() -> list[Any]:
    return []

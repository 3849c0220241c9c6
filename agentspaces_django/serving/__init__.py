"""The model service."""

from typing import Any


def agents() -> list[Any]:
    return []

"""The section for usage and budgets."""

from dataclasses import dataclass

from ..durations import seconds
from .readers import key


@dataclass(frozen=True)
class Usage:
    entry_lease: float = key(24 * 3600.0, seconds)

"""The sections for tracing and the health check."""

from dataclasses import dataclass

from ..durations import seconds
from .readers import flag, key


@dataclass(frozen=True)
class Tracing:
    enabled: bool = key(False, flag)
    content: bool = key(False, flag)


@dataclass(frozen=True)
class Health:
    max_wait: float = key(60.0, seconds)
    max_backlog: float = key(900.0, seconds)
    max_outbox: float = key(60.0, seconds)

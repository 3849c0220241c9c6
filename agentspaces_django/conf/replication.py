"""The section for Redis's replicas."""

from dataclasses import dataclass

from ..durations import seconds
from .readers import expect, key, whole

# A connection that is silent for 4 s counts as broken, and Redis takes a timeout of 0 ms as for ever.
_in_range = expect("between 1 ms and 3 s", lambda value: 0.001 <= value <= 3)


@dataclass(frozen=True)
class Replication:
    acks: int = key(0, whole(0))
    timeout: float = key(1.0, lambda value, name: _in_range(seconds(value, name), name))

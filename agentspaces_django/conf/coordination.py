"""The sections for votes, aggregates and auctions."""

from dataclasses import dataclass

from ..durations import seconds
from .readers import flag, key, own_space, own_spaces


@dataclass(frozen=True)
class Votes:
    spaces: tuple[str, ...] = own_spaces("votes")
    lease: float = key(3600.0, seconds)


@dataclass(frozen=True)
class Aggregates:
    space: str = own_space("aggregates")
    quiet: float = key(2.0, seconds)


@dataclass(frozen=True)
class Auctions:
    window: float = key(1.0, seconds)


@dataclass(frozen=True)
class CapabilityTools:
    vote: bool = key(False, flag)
    aggregate: bool = key(False, flag)
    ballot_lease: float = key(3600.0, seconds)
    settle_timeout: float = key(10.0, seconds)

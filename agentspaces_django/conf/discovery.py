"""The sections for finding agents and data."""

from dataclasses import dataclass

from ..durations import seconds
from .readers import flag, key, own_space, whole


@dataclass(frozen=True)
class Embedder:
    require_match: bool = key(True, flag)


@dataclass(frozen=True)
class DiscoveryTools:
    agents: bool = key(False, flag)
    assets: bool = key(False, flag)
    data: bool = key(False, flag)
    data_space: str = own_space("data")
    timeout: float = key(10.0, seconds)
    max_result_chars: int = key(20_000, whole(100))

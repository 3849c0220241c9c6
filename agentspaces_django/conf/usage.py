"""The section for usage and budgets."""

from dataclasses import dataclass

from ..durations import seconds
from .readers import class_with, key, matching, own_space, whole


@dataclass(frozen=True)
class Usage:
    currency: str = key("USD", matching("a short name such as 'USD'", r"\w{1,12}"))
    output_reserve: int = key(4096, whole(1))
    max_wait: float = key(60.0, lambda value, name: seconds(value, name, allow_zero=True))
    tree_retention: float = key(30 * 24 * 3600.0, seconds)
    metrics_space: str = own_space("")
    entry_lease: float = key(24 * 3600.0, seconds)
    sink: str = class_with("agentspaces_django.usage.sinks.SpaceEntries", "record")

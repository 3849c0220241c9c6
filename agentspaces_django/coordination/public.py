"""What `fleet` offers of coordination."""

from typing import Any

from .aggregates import Aggregates
from .tools import CapabilityTools
from .votes import Votes

__all__ = ["aggregates", "capability_tools", "votes"]

votes = Votes()
aggregates = Aggregates()


def capability_tools(*, owner: Any = None) -> CapabilityTools:
    """The vote and aggregate tools that CAPABILITY_TOOLS enables."""
    return CapabilityTools(owner)

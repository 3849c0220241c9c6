from typing import Any

from ..space.faces import AWAITING, BLOCKING, block
from ..tools.agents import FleetTools
from .search import Match, find
from .tools import DiscoveryTools

__all__ = ["Match", "afind_agents", "discovery_tools", "find_agents"]


def find_agents(question: str, limit: int = 5) -> list[Match]:
    """The agents among `fleet.tools()` that best fit a question, best first."""
    return block(find(BLOCKING, FleetTools(), question, limit, per_agent=True))


async def afind_agents(question: str, limit: int = 5) -> list[Match]:
    return await find(AWAITING, FleetTools(), question, limit, per_agent=True)


def discovery_tools(*, owner: Any = None) -> DiscoveryTools:
    """Tools for a model to find agents and data: those that DISCOVERY_TOOLS turns on."""
    return DiscoveryTools(owner=owner)

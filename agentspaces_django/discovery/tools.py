"""The discovery tools as a set."""

from collections.abc import Mapping
from typing import Any

from ..conf import settings
from ..models import Surface
from ..space.faces import Face
from ..tasks.sending import owner_id
from ..tools.agents import FleetTools
from ..tools.tool import Tool, ToolSet
from .data import FetchData, ListAssets
from .search import FindAgents


class DiscoveryTools(ToolSet):
    """Those that DISCOVERY_TOOLS turns on. They show and serve only what `surface`'s allowlist permits."""

    def __init__(self, surface: str = Surface.TOOLS, owner: Any = None) -> None:
        self._surface, self._owner = Surface(surface), owner_id(owner)

    async def current(self, face: Face) -> Mapping[str, Tool]:
        conf = settings().discovery_tools
        tools: list[tuple[bool, Tool]] = [
            (conf.agents, FindAgents([FleetTools(owner=self._owner, surface=self._surface)])),
            (conf.assets, ListAssets(self._surface)),
            (conf.data, FetchData(self._surface, self._owner)),
        ]
        return {tool.name: tool for enabled, tool in tools if enabled}

    def identity(self) -> Any:
        return ["discovery", str(self._surface), self._owner]

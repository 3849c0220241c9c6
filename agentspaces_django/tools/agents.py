"""The fleet's live agents as tools."""

import asyncio
import logging
import threading
from collections.abc import Collection, Iterator, Mapping
from types import MappingProxyType
from typing import Any
from weakref import WeakSet

from .. import signals
from ..conf import settings
from ..durations import Duration, seconds
from ..group import Group, connect, prepare
from ..models import Surface
from ..runtime.take import running
from ..space.faces import AWAITING, Face
from ..space.hub import hub
from ..space.store import Store
from ..tasks import sending
from .agent_tool import AgentTool
from .offers import Listed, offers_of
from .tool import ToolSet

logger = logging.getLogger(__name__)


class _Customised(Mapping[str, AgentTool]):
    """Only the tools that are used are copied, out of what may be thousands."""

    def __init__(self, tools: Mapping[str, AgentTool], timeout: float | None, owner: Any) -> None:
        self._tools, self._timeout, self._owner = tools, timeout, owner

    def __getitem__(self, name: str) -> AgentTool:
        return self._tools[name].customised(self._timeout, self._owner)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)


class FleetTools(ToolSet):
    """One tool for each handler of each live agent, other than the agent that asks."""

    def __init__(
        self,
        agents: Collection[str] | None = None,
        timeout: Duration | None = None,
        owner: Any = None,
        surface: str = Surface.TOOLS,
    ) -> None:
        """`surface` names the allowlist that applies."""
        self._agents = None if agents is None else {agents} if isinstance(agents, str) else set(agents)
        self._timeout = None if timeout is None else seconds(timeout, "timeout")
        self._owner = sending.owner_id(owner)
        self.surface = Surface(surface)

    async def current(self, face: Face) -> Mapping[str, AgentTool]:
        announce_changes(await prepare(face))
        return self._customised(await self._chosen(await connect(face), await self.listed(face)))

    async def recent(self, face: Face) -> Mapping[str, AgentTool]:
        store = await connect(face)
        view = await (await prepare(face)).directory.view(store)
        tools: dict[str, AgentTool] = {}
        for cards in (view.known, view.live):
            tools |= await self._chosen(store, offers_of(cards).listed(store, self.surface))
        return self._customised(tools)

    def identity(self) -> Any:
        return ["agents", None if self._agents is None else sorted(self._agents), self._owner]

    async def listed(self, face: Face) -> Listed:
        """All that the surface offers now. `wants` says which of those are in this set."""
        store = await connect(face)
        view = await (await prepare(face)).directory.view(store)
        return offers_of(view.live).listed(store, self.surface)

    def wants(self, tool: AgentTool) -> bool:
        if self._agents is not None:
            return tool.agent in self._agents or tool.card.name in self._agents
        take = running.get()
        return not (take and take.agent == tool.agent)

    async def _chosen(self, store: Store, listed: Listed) -> Mapping[str, AgentTool]:
        """Those that it wants, found without looking at each."""
        tools, take = listed.tools, running.get()
        if self._agents is not None:
            names = (name for agent in self._agents for name in listed.by_agent.get(agent, ()))
            tools = {name: tools[name] for name in sorted(names, key=listed.positions.__getitem__)}
        unwanted = set(listed.by_agent.get(take.agent, ()) if take and self._agents is None else ())
        for name in listed.unsettled:
            if name in tools and not await listed.permits(store, name):
                unwanted.add(name)
        if unwanted:
            tools = tools.copy()
            for name in unwanted:
                del tools[name]
        return MappingProxyType(tools)

    def _customised(self, tools: Mapping[str, AgentTool]) -> Mapping[str, AgentTool]:
        return _Customised(tools, self._timeout, self._owner) if self._timeout or self._owner else tools


_announcing: WeakSet[Group] = WeakSet()
_lock = threading.Lock()


def announce_changes(group: Group) -> None:
    """From now on, this process sends `fleet_tools_changed`."""
    if group not in _announcing:
        with _lock:
            if group not in _announcing:
                _announcing.add(group)
                hub().soon(hub().spawn, _announce(group))


async def _every_tool() -> dict[str, AgentTool]:
    listed, store = await FleetTools().listed(AWAITING), await connect(AWAITING)
    return {name: tool for name, tool in listed.tools.items() if await listed.permits(store, name)}


async def _announce(group: Group) -> None:
    before: dict[str, Any] = {}
    while not group.closed:
        interval = settings().tools.refresh_interval
        if signals.fleet_tools_changed.receivers:
            try:
                tools = await _every_tool()
                now = {name: tool.definition() for name, tool in tools.items()}
            except Exception as error:
                logger.warning("Could not list the fleet's tools: %s", error)
                now = before
            if now != before:
                added, removed = sorted(now.keys() - before.keys()), sorted(before.keys() - now.keys())
                await signals.fleet_tools_changed.asend_robust(
                    FleetTools, added=added, removed=removed, names=sorted(now)
                )
            before = now
        await asyncio.sleep(interval)

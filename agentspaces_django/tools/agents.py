"""The fleet's live agents as tools."""

import asyncio
import copy
import logging
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any, cast
from weakref import WeakSet

from .. import signals
from ..agents.cards import Card, Skill
from ..agents.directory import Cards
from ..agents.returns import Encoded
from ..conf import extension, settings
from ..durations import Duration, seconds
from ..exceptions import (
    Misconfigured,
    NotPermitted,
    RedisUnavailable,
    TaskError,
    TaskFailed,
    TaskTimeout,
    ToolError,
    Undecided,
)
from ..group import Group, connect, prepare
from ..models import Surface
from ..runtime.take import running
from ..space.faces import AWAITING, Face
from ..space.filters import Schema
from ..space.hub import hub
from ..space.keyring import TAKE
from ..space.store import Draft, Store
from ..tasks import sending, waiting
from ..trust.policy import Policy
from .printable import MAX_DESCRIPTION, printable, printable_schema
from .selection import offered
from .tool import LEGAL_NAME, Tool, ToolSet, object_schema, wrapped

logger = logging.getLogger(__name__)


class AgentTool(Tool):
    def __init__(self, name: str, card: Card, skill: Skill) -> None:
        self.name, self.card, self.skill, self.agent = name, card, skill, card.agent
        self._timeout: float | None = None
        self._owner: Any = None
        # Each part has its share, so that a long one leaves room for what tells handlers apart.
        own = printable(skill.description, MAX_DESCRIPTION - min(len(card.description), MAX_DESCRIPTION // 2))
        if skill.where:
            own += f" It takes only input where {' and '.join(skill.where)}."
        room = max(MAX_DESCRIPTION - len(own) - bool(own), MAX_DESCRIPTION // 4)
        shared = printable(card.description, room) or f"The {card.name} agent."
        self.description = printable(f"{shared} {own.lstrip()}" if own else shared)

    @cached_property
    def parameters(self) -> Schema:  # type: ignore[override]
        schema = printable_schema(object_schema(self.skill.input_schema))
        # Providers refuse an object without `properties`, such as a dict's.
        return wrapped(schema, "input") if self._wrapped else {"properties": {}, **schema}

    @cached_property
    def _wrapped(self) -> bool:
        """Arguments are always an object, so a root model of another shape goes inside one."""
        return object_schema(self.skill.input_schema).get("type") != "object"

    def input_in(self, arguments: dict[str, Any]) -> Any:
        """The data of the entry that a call gives."""
        if self._wrapped and "input" not in arguments:
            raise ToolError(f"{self.name} needs the argument 'input'.")
        return arguments["input"] if self._wrapped else arguments

    def customised(self, timeout: float | None, owner: Any) -> "AgentTool":
        tool = copy.copy(self)
        tool.parameters, tool._timeout, tool._owner = self.parameters, timeout, owner
        return tool

    async def run(self, face: Face, arguments: dict[str, Any]) -> str:
        skill, agent = self.skill, self.card.agent
        payload = skill.encode(self.input_in(arguments))
        if not skill.filter.matches_payload(payload):
            raise ToolError(f"{self.name} takes only input where {' and '.join(skill.where)}.")
        take, timeout = running.get(), self._timeout or settings().tools.timeout
        options: sending.Options = {"to": agent, "owner": self._owner}
        try:
            draft = await _draft(face, Encoded(skill.type, payload, {}), skill.space, options)
        except NotPermitted as error:
            raise ToolError(str(error)) from None
        draft.quota = settings().limits.tree_calls if take else None
        try:
            return (await waiting.call(face, draft, timeout)).json().decode()
        except (TaskTimeout, asyncio.CancelledError) as error:
            # No one is left to read its answer, unless the next attempt comes for it.
            if not (take and take.over and take.journal.enabled):
                with suppress(RedisUnavailable):
                    await (await connect(face)).cancel(draft.header.id)
            if isinstance(error, TaskTimeout) and settings().tools.on_timeout == "result":
                raise ToolError(f"{agent} did not answer within {timeout:g} s, and was cancelled.") from None
            raise
        except TaskFailed as error:
            raise ToolError(f"{agent} failed: {error.reason}") from None
        except (TaskError, NotPermitted) as error:
            raise ToolError(str(error)) from None


async def _draft(face: Face, encoded: Encoded, space: str, options: sending.Options) -> Draft:
    """A timeout that raises leaves a cancelled child and no result. A later attempt must not rejoin that."""
    take = running.get()
    may_have_raised = take and take.claim.journaled and settings().tools.on_timeout == "raise"
    while True:
        draft = sending.draft(encoded, space, options, owed=True)
        [record] = await (await connect(face)).poll([draft.header.id]) if may_have_raised else [None]
        if not record or record.state != "cancelled":
            return draft


def _has_root(skill: Skill) -> bool:
    """A card may say anything, and a bad one must not cost every other agent its tool."""
    try:
        object_schema(skill.input_schema)
    except (LookupError, TypeError, AttributeError):
        return False
    return True


class Listed:
    """The tools on one surface's allowlist, but for those whose agent the rules keep from taking calls."""

    def __init__(self, tools: Mapping[str, AgentTool], rules: Policy, surface: str) -> None:
        self.tools: dict[str, AgentTool] = {}
        self.unsettled: set[str] = set()  # For the authorizer to say, which may change its mind at any time.
        for name, tool in tools.items():
            if rules.lists(surface, tool.agent):
                verdict = rules.judge(tool.agent, TAKE, tool.skill.space)
                if verdict is None:
                    self.unsettled.add(name)
                if verdict is None or verdict.allowed:
                    self.tools[name] = tool

    @cached_property
    def in_order(self) -> tuple[AgentTool, ...]:
        return tuple(self.tools.values())

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.tools)}

    @cached_property
    def by_agent(self) -> dict[str, list[str]]:
        """Tool names, by `peer/name` and by `name`."""
        names = defaultdict(list)
        for name, tool in self.tools.items():
            names[tool.agent].append(name)
            names[tool.card.name].append(name)
        return dict(names)

    async def permits(self, store: Store, name: str) -> bool:
        if name not in self.unsettled:
            return name in self.tools
        try:
            return (await store.verdict(self.tools[name].agent, TAKE, self.tools[name].skill.space)).allowed
        except Undecided:
            return False  # It takes no work meanwhile, which is no reason to do without the others.


class _Offers:
    """Every tool that some cards make. They are named before any allowlist applies, so alike on all."""

    def __init__(self, cards: Cards) -> None:
        conf = settings().tools
        # A tool sets no tags, so a handler that asks for some would never see its calls.
        offers = [
            (card, skill)
            for _, card in sorted(cards.by_agent.items())
            for skill in card.skills
            if conf.enabled and not skill.tags and _has_root(skill) and offered(card, skill)
        ]
        names = list(extension(conf.naming).names(offers))
        if len(set(names)) != len(offers) or not all(map(LEGAL_NAME.fullmatch, names)):
            raise Misconfigured(f"{conf.naming} must give each tool a distinct, legal name. It gave {names}.")
        self._tools = {name: AgentTool(name, *offer) for name, offer in zip(names, offers, strict=True)}
        self._listed: dict[str, tuple[Policy, Listed]] = {}

    def listed(self, store: Store, surface: str) -> Listed:
        """It is the same object until the rules change what it holds."""
        rules = cast(Policy, store.keyring.trust.rules)
        judged_by, listed = self._listed.get(surface, (None, None))
        if listed is None or judged_by is not rules:
            new = Listed(self._tools, rules, surface)
            if listed is None or (new.tools, new.unsettled) != (listed.tools, listed.unsettled):
                listed = new
            self._listed[surface] = rules, listed
        return listed


_offers_of = lru_cache(maxsize=2)(_Offers)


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
            tools |= await self._chosen(store, _offers_of(cards).listed(store, self.surface))
        return self._customised(tools)

    def identity(self) -> Any:
        return ["agents", None if self._agents is None else sorted(self._agents), self._owner]

    async def listed(self, face: Face) -> Listed:
        """All that the surface offers now. `wants` says which of those are in this set."""
        store = await connect(face)
        view = await (await prepare(face)).directory.view(store)
        return _offers_of(view.live).listed(store, self.surface)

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

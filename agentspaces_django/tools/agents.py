"""The fleet's live agents as tools."""

import asyncio
import logging
import re
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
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
from .tool import LEGAL_NAME, Tool, ToolSet, object_schema

logger = logging.getLogger(__name__)

MAX_DESCRIPTION = 1024


class AgentTool(Tool):
    def __init__(
        self, name: str, card: Card, skill: Skill, timeout: float | None = None, owner: Any = None
    ) -> None:
        self.name, self.card, self.skill = name, card, skill
        self._timeout, self._owner = timeout, owner
        said = " ".join(filter(None, [card.description or f"The {card.name} agent.", skill.description]))
        if skill.where:
            said += f" It takes only input where {' and '.join(skill.where)}."
        self.description = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", said)[:MAX_DESCRIPTION]
        schema = object_schema(skill.input_schema)
        # Arguments are always an object, so a root model of another shape goes inside one.
        self._wrapped = schema.get("type") != "object"
        # Providers refuse an object without `properties`, such as a dict's.
        self.parameters = _wrap(schema) if self._wrapped else {"properties": {}, **schema}

    async def run(self, face: Face, arguments: dict[str, Any]) -> str:
        skill, agent = self.skill, self.card.agent
        payload = skill.encode(arguments.get("input") if self._wrapped else arguments)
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


def _wrap(schema: Schema) -> Schema:
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {"type": "object", "properties": {"input": inner}, "required": ["input"], **definitions}


@lru_cache(maxsize=2)
def _tools_of(live: Cards) -> dict[str, AgentTool]:
    conf = settings().tools
    # A tool sets no tags, so a handler that asks for some would never see its calls.
    offers = [
        (card, skill)
        for _, card in sorted(live.by_agent.items())
        for skill in card.skills
        if conf.enabled
        and not skill.tags
        and (card.attested or not conf.require_attested)
        and extension(conf.filter).allows(card, skill)
    ]
    names = list(extension(conf.naming).names(offers))
    if len(set(names)) != len(offers) or not all(map(LEGAL_NAME.fullmatch, names)):
        raise Misconfigured(f"{conf.naming} must give each tool a distinct, legal name. It gave {names}.")
    return {name: AgentTool(name, *offer) for name, offer in zip(names, offers, strict=True)}


async def _live_tools(face: Face) -> dict[str, AgentTool]:
    store = await connect(face)
    return await _permitted(store, _tools_of((await (await prepare(face)).directory.view(store)).live))


async def _permitted(store: Store, tools: dict[str, AgentTool]) -> dict[str, AgentTool]:
    """Those on the allowlist whose agent may take their calls."""
    rules, permitted = store.keyring.trust.rules, {}
    for name, tool in tools.items():
        agent = tool.card.agent
        try:
            if (
                rules.lists(Surface.TOOLS, agent)
                and (await store.verdict(agent, TAKE, tool.skill.space)).allowed
            ):
                permitted[name] = tool
        except Undecided:
            continue  # It takes no work meanwhile, which is no reason to do without the others.
    return permitted


class FleetTools(ToolSet):
    """One tool for each handler of each live agent, other than the agent that asks."""

    def __init__(
        self, agents: Collection[str] | None = None, timeout: Duration | None = None, owner: Any = None
    ) -> None:
        self._agents = None if agents is None else {agents} if isinstance(agents, str) else set(agents)
        self._timeout = None if timeout is None else seconds(timeout, "timeout")
        self._owner = sending.owner_id(owner)

    async def current(self, face: Face) -> Mapping[str, Tool]:
        announce_changes(await prepare(face))
        return self._chosen(await _live_tools(face))

    async def recent(self, face: Face) -> Mapping[str, Tool]:
        store = await connect(face)
        view = await (await prepare(face)).directory.view(store)
        return self._chosen(await _permitted(store, _tools_of(view.known) | _tools_of(view.live)))

    def identity(self) -> Any:
        return ["agents", None if self._agents is None else sorted(self._agents), self._owner]

    def _chosen(self, tools: dict[str, AgentTool]) -> Mapping[str, Tool]:
        take = running.get()
        customised = self._timeout or self._owner
        return {
            name: AgentTool(name, tool.card, tool.skill, self._timeout, self._owner) if customised else tool
            for name, tool in tools.items()
            if (self._agents is None and not (take and take.agent == tool.card.agent))
            or (self._agents and not self._agents.isdisjoint((tool.card.name, tool.card.agent)))
        }


_announcing: WeakSet[Group] = WeakSet()
_lock = threading.Lock()


def announce_changes(group: Group) -> None:
    """From now on, this process sends `fleet_tools_changed`."""
    if group not in _announcing:
        with _lock:
            if group not in _announcing:
                _announcing.add(group)
                hub().soon(hub().spawn, _announce(group))


async def _announce(group: Group) -> None:
    before: dict[str, Any] = {}
    while not group.closed:
        interval = settings().tools.refresh_interval
        if signals.fleet_tools_changed.receivers:
            try:
                now = {name: tool.definition() for name, tool in (await _live_tools(AWAITING)).items()}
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

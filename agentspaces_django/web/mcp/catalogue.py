"""The tools that clients may list and call, and word of when those change."""

import asyncio
import logging
import math
import time
from collections import ChainMap
from collections.abc import AsyncIterator, Mapping
from functools import cached_property
from hashlib import blake2b
from typing import Any, cast
from weakref import WeakKeyDictionary

from mcp import types
from mcp_types.methods import serialize_server_result

from ...agents.cards import Skill
from ...conf import settings
from ...coordination.tools import CapabilityTools
from ...discovery.tools import DiscoveryTools
from ...group import connect, prepare
from ...models import Surface
from ...space.faces import AWAITING
from ...tools.agent_tool import AgentTool
from ...tools.agents import FleetTools
from ...tools.tool import Tool, ToolSet
from .results import Output

logger = logging.getLogger(__name__)

# Every process reads the cards and the rules for itself this often, so none relays changes to another.
WATCH_INTERVAL = 0.5


class Listing:
    """A tool as clients see it."""

    def __init__(self, tool: Tool) -> None:
        self.output = Output(tool.skill) if isinstance(tool, AgentTool) else None
        self.tool = types.Tool(
            name=tool.name,
            description=tool.description,
            input_schema=tool.parameters,
            output_schema=self.output.schema if self.output else None,
        )
        wire = self.tool.model_dump(by_alias=True, mode="json", exclude_none=True)
        serialize_server_result("tools/list", "2025-11-25", {"tools": [wire]})

    @cached_property
    def digest(self) -> bytes:
        return blake2b(self.tool.model_dump_json().encode(), digest_size=16).digest()


_listings: WeakKeyDictionary[Skill, dict[str, Listing | None]] = WeakKeyDictionary()


def listing_of(tool: Tool) -> Listing | None:
    """None if its card has a schema that would make clients refuse the whole list."""
    if not isinstance(tool, AgentTool):
        return Listing(tool)
    known = _listings.setdefault(tool.skill, {})
    if tool.name not in known:
        try:
            known[tool.name] = Listing(tool)
        except Exception as error:  # It may be another peer's, and there is no one error for a bad one.
            logger.warning("%s is not exported to MCP, as a schema is not valid: %s", tool.card.agent, error)
            known[tool.name] = None
    return known[tool.name]


def _extras(owner: str | None) -> list[ToolSet]:
    conf = settings().mcp
    extras: list[ToolSet] = []
    if conf.discovery_tools:
        extras.append(DiscoveryTools(surface=Surface.MCP, owner=owner))
    if conf.capability_tools:
        extras.append(CapabilityTools(owner, surface=Surface.MCP))
    return extras


async def _tools(owner: str | None) -> Mapping[str, Tool]:
    sets = [*_extras(owner), FleetTools(surface=Surface.MCP)]
    return ChainMap(*[cast(Any, await each.current(AWAITING)) for each in sets])


async def _catch_up() -> None:
    """Another process may have told the client of a change that this one's caches do not have yet."""
    group = await prepare(AWAITING)
    await AWAITING.sync(group.blocking.keyring.refresh, time.monotonic())
    await group.directory.view(await connect(AWAITING), fresh=True)


async def find(name: str, owner: str) -> Tool | None:
    if name not in (tools := await _tools(owner)):
        await _catch_up()
        tools = await _tools(owner)
    return tools[name] if name in tools and listing_of(tools[name]) else None


async def _listed() -> list[Listing]:
    tools = await _tools(None)
    return [listing for name in sorted(tools) if (listing := listing_of(tools[name]))]


async def listed() -> list[types.Tool]:
    """In order of name, as of now."""
    await _catch_up()
    return [listing.tool for listing in await _listed()]


class _Edition:
    """A digest of the list, the same in every process. All of this process's streams share one reading."""

    def __init__(self) -> None:
        self._digest, self._read_at = "", -math.inf

    async def current(self) -> str:
        await _catch_up()
        return await self._read()

    async def _read(self) -> str:
        self._read_at = time.monotonic()
        digests = b"".join(listing.digest for listing in await _listed())
        self._digest = blake2b(digests, digest_size=8).hexdigest()
        return self._digest

    async def changes(self, known: str) -> AsyncIterator[str]:
        """Each edition that differs from the one before. It outlasts an outage."""
        while True:
            await asyncio.sleep(WATCH_INTERVAL)
            if time.monotonic() - self._read_at >= WATCH_INTERVAL:
                try:
                    await self._read()
                except Exception as error:
                    logger.warning("Could not list the tools for MCP: %s", error)
            if self._digest not in ("", known):
                yield (known := self._digest)


edition = _Edition()

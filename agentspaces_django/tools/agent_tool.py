"""One handler of an agent, as a tool."""

import asyncio
import copy
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..agents.cards import Card, Skill
from ..agents.returns import Encoded
from ..conf import settings
from ..exceptions import (
    NotPermitted,
    RedisUnavailable,
    TaskError,
    TaskFailed,
    TaskTimeout,
    ToolError,
)
from ..group import connect
from ..runtime.take import running
from ..space.drafts import Draft
from ..space.faces import Face
from ..space.filters import Schema
from ..tasks import sending, waiting
from .printable import MAX_DESCRIPTION, printable, printable_schema
from .tool import Tool, object_schema, wrapped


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

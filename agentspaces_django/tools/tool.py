"""What all tools have in common."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from .. import spans
from ..conf import settings
from ..exceptions import (
    BudgetExceeded,
    Fail,
    InvalidInput,
    LeaseLost,
    Misconfigured,
    RedisUnavailable,
    Retry,
    TaskTimeout,
    ToolError,
    Undecided,
    choices,
)
from ..journal.identity import Identity
from ..journal.journal import Place
from ..runtime import steps
from ..runtime.take import running
from ..space.faces import AWAITING, BLOCKING, Face, block
from ..space.filters import Schema

logger = logging.getLogger(__name__)

LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

# These concern the handler, and nothing that a model says next can mend them.
_NOT_FOR_THE_MODEL = (LeaseLost, Retry, Fail, Misconfigured, RedisUnavailable, Undecided, BudgetExceeded)


class Tool(ABC):
    name: str
    description: str
    parameters: Schema

    def definition(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    def identify(self, identity: Identity) -> Any:
        """Plain data that tells this tool from others, and is the same in every process."""
        return self.name

    @abstractmethod
    async def run(self, face: Face, arguments: dict[str, Any]) -> str:
        """The text that the model is given."""


class Search(Tool):
    """A tool that finds others. `fleet.chat` offers those that its results name."""

    scopes: Sequence["ToolSet"]  # Where it looks.

    @abstractmethod
    def over(self, scopes: Sequence["ToolSet"]) -> "Search":
        """The same tool, looking there instead."""

    @abstractmethod
    def named_in(self, result: str) -> list[str]:
        """The names of the tools that a result tells of, best first."""


class ToolResult(NamedTuple):
    content: str
    ok: bool
    replayed: bool = False  # An earlier attempt ran the tool.


def object_schema(schema: Schema) -> Schema:
    """`schema` with its root spelled out: a recursive type's is a bare $ref, which providers refuse."""
    if "$ref" not in schema:
        return schema
    return {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}


def wrapped(schema: Schema, name: str) -> Schema:
    """The schema of an object whose one property fits `schema`."""
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {"type": "object", "properties": {name: inner}, "required": [name], **definitions}


def parse_arguments(arguments: object) -> dict[str, Any]:
    try:
        parsed = from_json(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, TypeError) as error:
        raise ToolError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(parsed, dict | None):
        raise ToolError("The arguments must be a JSON object.")
    return parsed or {}


def _error(message: str) -> ToolResult:
    return ToolResult(to_json({"error": message[:2000].encode(errors="replace").decode()}).decode(), False)


async def run_tool(
    face: Face, tools: Mapping[str, Tool], name: str, arguments: object, place: Place | None = None
) -> ToolResult:
    """Runs a call that a model made, unless an earlier attempt of the running task finished it."""

    async def work() -> list[Any]:
        with spans.tracer.tool(name if name in tools else None, arguments) as span:
            content, ok, _ = await _run(face, tools, name, arguments)
            span.answered(content, ok)
        return [content, ok]

    take = running.get()
    if take is None:
        return ToolResult(*await work())
    take.journal.moved_on()
    place = place or take.journal.place("tool", json.dumps([name, arguments], default=str))
    identity = take.journal.identity()
    if name in tools:
        tools[name].identify(identity)
    (content, ok), replayed = await steps.once(face, take, place, "tool", name, work, identity.rows)
    return ToolResult(content, ok, replayed)


async def _run(face: Face, tools: Mapping[str, Tool], name: str, arguments: object) -> ToolResult:
    """The model's mistakes, and the tool's failures, become its answer."""
    try:
        if name not in tools:
            raise ToolError(f"There is no tool {name!r}. {choices(name, tools)}")
        content = await tools[name].run(face, parse_arguments(arguments))
    except _NOT_FOR_THE_MODEL:
        raise
    except (ToolError, InvalidInput) as error:
        return _error(str(error))
    except Exception as error:
        if isinstance(error, TaskTimeout) and settings().tools.on_timeout == "raise":
            raise
        logger.warning("Tool %s raised", name, exc_info=True)
        return _error(f"{type(error).__name__}: {error}")
    if len(content) > (limit := settings().tools.max_result_chars):
        cut = {"truncated": f"Only the first {limit} of {len(content)} characters.", "start": content[:limit]}
        content = to_json(cut).decode()
    return ToolResult(content, True)


class ToolSet(ABC):
    """Tools that may come and go. `fleet.chat` asks for them again before each model call."""

    @abstractmethod
    async def current(self, face: Face) -> Mapping[str, Tool]: ...

    async def recent(self, face: Face) -> Mapping[str, Tool]:
        """With those that have just gone, for finishing the calls of an earlier attempt."""
        return await self.current(face)

    def search(self) -> Search | None:
        """What stands in for these tools when there are too many to offer."""
        return None

    def identity(self) -> Any:
        """Plain data that tells this set from others, and is the same in every process."""
        return type(self).__qualname__

    def definitions(self) -> list[dict[str, Any]]:
        """The tools in OpenAI's chat format."""
        return [tool.definition() for tool in block(self.current(BLOCKING)).values()]

    async def adefinitions(self) -> list[dict[str, Any]]:
        return [tool.definition() for tool in (await self.current(AWAITING)).values()]

    def call(self, name: str, arguments_json: str) -> str:
        """Runs a model's call, and gives the content of the tool message: JSON, with `error` on failure."""
        return block(self._call(BLOCKING, name, arguments_json))

    async def acall(self, name: str, arguments_json: str) -> str:
        return await self._call(AWAITING, name, arguments_json)

    async def _call(self, face: Face, name: str, arguments_json: str) -> str:
        return (await run_tool(face, await self.current(face), name, arguments_json)).content

"""An agent's answer as structured content, and the output schema that describes it.

A card names the entry classes in a handler's return hint, but a handler may return anything, and clients
throw away a result that does not fit. So an entry that fits stands as it is, and all else is under `result`.
"""

from functools import cached_property
from typing import Any
from urllib.parse import quote

from jsonschema import Draft202012Validator
from pydantic_core import from_json
from referencing import Registry

from ...agents.cards import Skill
from ...space.filters import Schema
from ...space.payloads import parse_for_display
from ...tasks.outcomes import Answer
from ...tools.printable import printable_schema
from ...tools.tool import object_schema
from ..api.bodies import encode

_WRAPPED: Schema = {"type": "object", "properties": {"result": {}}, "required": ["result"]}

_DEFINED = "#/$defs/"
_HOLD_DATA = ("const", "default", "enum", "examples")
_HOLD_NAMES = ("$defs", "properties", "patternProperties", "dependentSchemas")
# Clients judge these in their own ways: to some, a time with no zone is not a `date-time`.
_NOT_PORTABLE = ("format", "pattern", "discriminator")


def _portable(schema: Any, prefix: str) -> Any:
    """A copy that any client judges alike, with `prefix` in its references."""
    if isinstance(schema, list):
        return [_portable(each, prefix) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy: Schema = {}
    for keyword, value in schema.items():
        if keyword == "$ref":
            if value.startswith(_DEFINED):
                copy[keyword] = _DEFINED + quote(prefix) + value.removeprefix(_DEFINED)
        elif keyword in _HOLD_NAMES:
            copy[keyword] = {name: _portable(each, prefix) for name, each in value.items()}
        elif keyword not in _NOT_PORTABLE:
            copy[keyword] = value if keyword in _HOLD_DATA else _portable(value, prefix)
    return copy


def plain(payload: bytes) -> Any:
    """Data that strict JSON in UTF-8 can hold: NaN and the infinities become text."""
    return from_json(encode(parse_for_display(payload)))


class Output:
    def __init__(self, skill: Skill) -> None:
        self._entries: dict[str, Schema] = {}
        definitions: Schema = {}
        for name, schema in skill.output_schemas.items():
            # Two entry classes may each hold a different class of one name.
            prefix = f"{name}." if len(skill.output_schemas) > 1 else ""
            entry = _portable(printable_schema(object_schema(schema)), prefix)
            if entry.get("type") == "object":
                definitions |= {prefix + each: said for each, said in entry.pop("$defs", {}).items()}
                self._entries[name] = entry
        self.schema = _WRAPPED
        if self._entries:
            self.schema = {"type": "object", "anyOf": [*self._entries.values(), _WRAPPED]}
            self.schema |= {"$defs": definitions} if definitions else {}

    @cached_property
    def _validator(self) -> Any:
        return Draft202012Validator(self.schema, registry=Registry())

    def structured(self, answer: Answer, value: Any) -> dict[str, Any]:
        declared = answer.outputs[0].header.type in self._entries
        return value if declared and self._validator.is_valid(value) else {"result": value}

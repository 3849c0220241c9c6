"""An agent's answer as structured content, and the output schema that describes it."""

from functools import cached_property
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic_core import from_json
from referencing import Registry

from ...agents.cards import Skill
from ...space.filters import Schema
from ...space.payloads import parse_for_display
from ...tools.printable import printable_schema
from ...tools.tool import object_schema, wrapped
from ..api.bodies import encode

_HOLD_DATA = ("const", "default", "enum", "examples")
_HOLD_NAMES = ("$defs", "properties", "patternProperties", "dependentSchemas")
# Clients judge these in their own ways: to some, a time with no zone is not a `date-time`.
_NOT_PORTABLE = ("format", "pattern", "discriminator")


def _portable(schema: Any) -> Any:
    """A copy that any client judges alike, and that refers to nothing outside itself."""
    if isinstance(schema, list):
        return list(map(_portable, schema))
    if not isinstance(schema, dict):
        return schema
    copy: Schema = {}
    for keyword, value in schema.items():
        if keyword in _HOLD_NAMES:
            copy[keyword] = {name: _portable(each) for name, each in value.items()}
        elif keyword == "oneOf":  # What told its branches apart may be gone.
            copy["anyOf"] = _portable(value)
        elif keyword not in _NOT_PORTABLE and (keyword != "$ref" or value.startswith("#/$defs/")):
            copy[keyword] = value if keyword in _HOLD_DATA else _portable(value)
    return copy


def plain(payload: bytes) -> Any:
    """Data that strict JSON in UTF-8 can hold: NaN and the infinities become text."""
    return from_json(encode(parse_for_display(payload)))


class Output:
    """Structured content is always an object, so a result that may be anything else is under `result`."""

    def __init__(self, skill: Skill) -> None:
        schema = _portable(printable_schema(object_schema(skill.result_schema)))
        self._is_object = schema.get("type") == "object"
        self.schema = schema if self._is_object else wrapped(schema, "result")

    @cached_property
    def _validator(self) -> Any:
        return Draft202012Validator(self.schema, registry=Registry())

    def structured(self, value: Any) -> Any:
        return value if self._is_object else {"result": value}

    def misfit(self, structured: Any) -> str | None:
        """Where a handler has not kept to its return hint. Clients would throw such a result away."""
        error = best_match(self._validator.iter_errors(structured))
        return error and f"{error.json_path}: {error.message[-200:]}"

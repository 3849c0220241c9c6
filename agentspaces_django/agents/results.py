"""The JSON Schema of what a handler's caller gets, from its return hint."""

import types
import typing
from collections.abc import Iterator
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from ..space.entries import is_entry_class
from ..space.filters import Schema
from .returns import Act, Entries, Tagged


class _AsValue(GenerateJsonSchema):
    def ser_schema(self, schema: Any) -> Any:
        """A serializer with no return hint may give anything. pydantic supposes the field's own type."""
        if schema["type"] == "function-plain" and "return_schema" not in schema:
            return {}
        return super().ser_schema(schema)


class _AsEntry(_AsValue):
    """An entry is stored to be read again, so without its computed fields."""

    def model_fields_schema(self, schema: Any) -> Schema:
        return super().model_fields_schema(schema | {"computed_fields": []})

    def dataclass_args_schema(self, schema: Any) -> Schema:
        return super().dataclass_args_schema(schema | {"computed_fields": []})


def _alternatives(hint: Any) -> Iterator[Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType, Tagged):
        for each in arguments:
            yield from _alternatives(each)
    elif isinstance(hint, type) and issubclass(hint, Act):
        yield typing.get_type_hints(hint.answer)["return"]
    else:
        yield Any if hint is Tagged else list if hint is Entries else hint


def _schema(hints: list[Any], *, entries: bool, prefix: str = "") -> Schema:
    union: Any = typing.Union[tuple(hints)]  # noqa: UP007
    schema = TypeAdapter(union).json_schema(
        mode="serialization",
        by_alias=not entries,
        ref_template=f"#/$defs/{prefix}{{model}}",
        schema_generator=_AsEntry if entries else _AsValue,
    )
    return schema | (
        {"$defs": {prefix + k: v for k, v in schema["$defs"].items()}} if "$defs" in schema else {}
    )


def _either(entries: list[Any], values: list[Any]) -> Schema:
    """Inside a list or a dict, a class has its aliases and computed fields, so may need two definitions."""
    first, second = _schema(entries, entries=True), _schema(values, entries=False)
    defined = first.pop("$defs", {})
    if any(defined.get(name, said) != said for name, said in second.get("$defs", {}).items()):
        second = _schema(values, entries=False, prefix="value.")
    defined |= second.pop("$defs", {})
    either = [
        each for part in (first, second) for each in (part["anyOf"] if [*part] == ["anyOf"] else [part])
    ]
    return {"anyOf": either} | ({"$defs": defined} if defined else {})


def result_schema(hint: Any) -> Schema:
    """It is empty, and so allows anything, for a hint that pydantic cannot describe."""
    every = list(_alternatives(hint))
    if Any in every:
        return {}
    entries = [each for each in every if is_entry_class(each)]
    values = [each for each in every if each not in entries]
    try:
        return _either(entries, values) if entries and values else _schema(every, entries=bool(entries))
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return {}

"""Entry classes, and their JSON."""

import dataclasses
import re
import sys
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from ..exceptions import InvalidInput
from .names import check_name
from .payloads import dump, has_surrogate, parse

MAX_BYTES = 32 * 1024 * 1024

_known: dict[str, "EntryType"] = {}


def is_entry_class(cls: object) -> bool:
    return isinstance(cls, type) and (issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls))


def describe(error: ValidationError) -> str:
    """A validation error on one line, naming the fields and none of their values."""
    problems = (f"{'.'.join(map(str, e['loc'])) or 'input'}: {e['msg']}" for e in error.errors()[:10])
    return "; ".join(problems)


def check_size(payload: bytes, what: str) -> bytes:
    if len(payload) > MAX_BYTES:
        raise InvalidInput(
            f"{what} is {len(payload) / 2**20:.1f} MiB as JSON, over the limit of 32 MiB. "
            f"Store the data elsewhere and send a reference to it."
        )
    return payload


def encode_value(value: object, what: str) -> bytes:
    """JSON for something that is not an entry."""
    try:
        payload = dump(value)
        parse(payload)  # The parser's limit on nesting is the lower one.
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"{what} cannot be stored as JSON: {error}") from None
    return check_size(payload, what)


def describe_hint(error: Exception) -> str:
    """For a class that it does not know, pydantic advises `arbitrary_types_allowed`, which cannot help."""
    fault, unknown, _ = str(getattr(error, "message", error)).partition(" Set `arbitrary_types_allowed")
    advice = " Use JSON data or a pydantic model, and for a database row its primary key."
    return fault + advice if unknown else fault


def _uses(schema: object, keyword: str) -> bool:
    if isinstance(schema, dict):
        return schema.get(keyword) is True or any(_uses(each, keyword) for each in schema.values())
    return isinstance(schema, list) and any(_uses(each, keyword) for each in schema)


def _sort_sets(native: object, data: object) -> None:
    """Sorts those lists in `data` that are sets in `native`, whose order differs between processes."""
    if isinstance(native, set | frozenset) and isinstance(data, list):
        data.sort(key=dump)
    elif isinstance(native, dict) and isinstance(data, dict):
        _sort_sets(list(native.values()), list(data.values()))
    elif isinstance(native, list | tuple) and isinstance(data, list):
        for pair in zip(native, data, strict=False):
            _sort_sets(*pair)


class EntryType:
    """A pydantic model or dataclass. Fields travel under their names, whatever aliases they have."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        # A subclass is a type of its own, so the override is not inherited.
        name = vars(cls).get("__entry_type__") or re.sub(r"\W+", "_", cls.__name__).rstrip("_")
        self.name = check_name(name, "type")
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(cls)
            self.schema = self._adapter.json_schema(by_alias=False)
        except PydanticUserError as error:
            raise InvalidInput(f"{self.name} cannot be stored as JSON: {describe_hint(error)}") from None
        self._has_sets = _uses(self.schema, "uniqueItems")
        if _uses(self.schema, "writeOnly"):
            raise InvalidInput(
                f"{self.name} has a secret field, which would be stored as asterisks. "
                f"Use str or bytes: entries are encrypted."
            )

    @cached_property
    def path(self) -> str:
        return f"{self.cls.__module__}:{self.cls.__qualname__}"

    def encode(self, entry: object) -> bytes:
        """The entry's JSON, which is known to decode again."""
        try:
            # Dumping straight to JSON would turn NaN and infinity into null.
            fields = self._adapter.serializer.to_python(
                entry, mode="json", by_alias=False, round_trip=True, warnings=False
            )
            if self._has_sets:
                with suppress(TypeError):  # A set of frozen models has no such form.
                    _sort_sets(self._adapter.dump_python(entry, round_trip=True, warnings=False), fields)
            payload = dump(fields)
        except (ValueError, TypeError, AttributeError) as error:
            raise InvalidInput(f"This {self.name} cannot be stored as JSON: {error}") from None
        self.decode(check_size(payload, f"This {self.name}"))
        return payload

    def decode(self, payload: bytes) -> Any:
        validator = self._adapter.validator
        try:
            try:
                return validator.validate_json(payload, by_alias=False, by_name=True)
            except ValidationError as error:
                if error.errors()[0]["type"] != "json_invalid" or not has_surrogate(payload):
                    raise
            return validator.validate_python(parse(payload), strict=False, by_alias=False, by_name=True)
        except ValidationError as error:
            raise InvalidInput(f"This is not a valid {self.name}: {describe(error)}") from None


@cache
def entry_type(cls: type) -> EntryType:
    if not is_entry_class(cls):
        raise InvalidInput(
            f"An entry is a pydantic model or a dataclass, and {getattr(cls, '__name__', cls)!s} is neither."
            + (" Put the row's primary key in one." if hasattr(cls, "_meta") else "")
        )
    described = EntryType(cls)
    _known.setdefault(described.name, described)
    return described


def _imported(type_name: str, path: str) -> EntryType | None:
    module, _, name = path.partition(":")
    found: Any = sys.modules.get(module)  # An entry never makes a process import anything.
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return entry_type(found) if is_entry_class(found) and entry_type(found).name == type_name else None


def decode(type_name: str, path: str | None, payload: bytes) -> Any:
    """An instance of the writer's class, or of another of that name, or else plain JSON data."""
    known = (path and _imported(type_name, path)) or _known.get(type_name)
    return known.decode(payload) if known else parse(payload)

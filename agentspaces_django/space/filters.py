"""`tags` and `where`. Redis cannot read entries, so filters run here."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from ..exceptions import InvalidInput, choices
from .payloads import parse

Tags = str | Iterable[str] | Mapping[str, object] | None
Where = str | Iterable[str] | None
Schema = dict[str, Any]

MAX_TAGS = 64
MAX_TAG_LENGTH = 1024

_ITEM = r"""(?:"[^"]*"|'[^']*'|[^,"'=<>\[\]()\s][^,=<>\[\]()]*?)"""
_CLAUSE = re.compile(
    rf"""\s*(?P<field>\w+(?:\.\w+)*)
    (?: \s*(?P<op>==|!=|<=|>=|=|<|>)\s*(?P<value>{_ITEM})
      | \s+(?i:in)(?:\s+|(?=[\[(]))[\[(]?\s*(?P<values>{_ITEM}(?:\s*,\s*{_ITEM})*)(?:\s*,)?\s*[\])]? )
    (?:\s*$|\s+(?i:and)\s+(?=\S))""",
    re.VERBOSE,
)
_LISTED = re.compile(rf"\s*({_ITEM})\s*(?:,|$)")
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SPAN = TypeAdapter(timedelta)


def _parse_tags(tags: Tags) -> dict[str, str | None]:
    if tags is None:
        return {}
    parsed: dict[str, str | None] = {}
    if isinstance(tags, Mapping):
        parsed = {name: None if value is None else str(value) for name, value in tags.items()}
    elif isinstance(tags, Iterable):
        for text in tags.split(",") if isinstance(tags, str) else tags:
            name, equals, value = str(text).partition("=")
            parsed[name.strip()] = value.strip() if equals else None
    else:
        raise InvalidInput(f"tags={tags!r} is not valid. Give a dict, or text such as 'k=v' or 'k'.")
    if len(parsed) > MAX_TAGS:
        raise InvalidInput(f"{len(parsed)} tags are over the limit of {MAX_TAGS}.")
    for name, content in parsed.items():
        if not isinstance(name, str) or not re.fullmatch(r"[\w.:/\-]{1,200}", name):
            raise InvalidInput(f"{name!r} is not a valid tag name. Tags are written 'k=v' or 'k'.")
        if content and (len(content) > MAX_TAG_LENGTH or re.search(r"[\ud800-\udfff]", content)):
            raise InvalidInput(f"Tag {name!r} must be Unicode text of at most {MAX_TAG_LENGTH} characters.")
    return parsed


def entry_tags(tags: Tags) -> dict[str, str]:
    """Tags as an entry carries them. A bare name has the value ''."""
    return {name: value or "" for name, value in _parse_tags(tags).items()} if tags else {}


def _alternatives(schema: Schema, root: Schema) -> list[Schema]:
    if "$ref" in schema:
        return _alternatives(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return [each for option in options for each in _alternatives(option, root)]
    return [schema]


def _field_schemas(path: list[str], root: Schema) -> tuple[list[Schema], list[object]]:
    """What the field may be, and the default of each step on the way to it."""
    schemas, defaults = _alternatives(root, root), []
    for name in path:
        fields = {key: value for schema in schemas for key, value in schema.get("properties", {}).items()}
        free = [schema.get("additionalProperties") for schema in schemas if schema] or [True]
        found = fields.get(name, next(filter(None, free), None))
        if found is None:
            raise ValueError(f"there is no field {name!r}. {choices(name, fields)}")
        schemas = _alternatives(found if isinstance(found, dict) else {}, root)
        defaults.append(found.get("default") if isinstance(found, dict) else None)
    return schemas, defaults


def _number(value: object) -> Decimal:
    with suppress(ArithmeticError):
        if not (number := Decimal(str(value))).is_nan():
            return number
    raise ValueError(f"{value!r} is not a number.")


def _number_or_text(value: object) -> object:
    try:
        return _number(value)
    except ValueError:
        return value


def _day(value: object) -> date:
    return date.fromisoformat(str(value))


def _span(value: object) -> timedelta:
    try:
        return _SPAN.validate_python(value)
    except ValueError:
        raise ValueError(f"{value!r} is not a duration such as PT10M or 00:10:00.") from None


def _moment(value: object) -> datetime:
    moment = datetime.fromisoformat(str(value))
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _truth(value: object) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError(f"{value!r} is not true or false.")
    return str(value).lower() == "true"


def _untyped(value: object) -> object:
    if isinstance(value, bool):
        return (value,)  # Left bare, true would equal 1.
    return _number(value) if isinstance(value, int | float) else value


def _reader(schemas: list[Schema]) -> Callable[[Any], Any]:
    """What makes a field's JSON values comparable."""
    types = {schema.get("type") for schema in schemas} - {"null"}
    if types & {"array", "object"}:
        raise ValueError("only text, numbers, booleans and dates can be compared.")
    for name, read in {"date-time": _moment, "date": _day, "duration": _span}.items():
        if any(schema.get("format") == name for schema in schemas):
            return read
    if types <= {"integer", "number"}:
        return _number
    if types == {"number", "string"}:  # A Decimal, which is stored as text.
        return _number_or_text
    if types == {"boolean"}:
        return _truth
    return str if types == {"string"} else _untyped


class Field:
    """A field of an entry type, such as `order.id`, that holds one value. Or else a ValueError."""

    def __init__(self, name: str, schema: Schema) -> None:
        path = name.split(".")
        self.name = name
        self.schemas, defaults = _field_schemas(path, schema)
        self.read = _reader(self.schemas)
        self._steps = list(zip(path, defaults, strict=True))

    def of(self, data: object) -> object:
        """Its value in an entry's JSON data, or None."""
        for name, default in self._steps:  # An entry may be older than the field.
            data = data.get(name, default) if isinstance(data, dict) else None
        return data


class _Clause:
    def __init__(self, match: re.Match[str], schema: Schema) -> None:
        self._field = Field(match["field"], schema)
        self._op, self._read, schemas = match["op"], self._field.read, self._field.schemas
        texts = [match["value"]] if self._op else _LISTED.findall(match["values"])
        self._values = [self._literal(text) for text in texts]
        if self._op in _ORDER:
            if self._values[0] is None:
                raise ValueError("null goes only with =, != and in.")
        elif all("enum" in each or "const" in each or each.get("type") == "null" for each in schemas):
            listed = [value for each in schemas for value in each.get("enum", [each.get("const")])]
            allowed = [self._read(value) for value in listed if value is not None]
            for value in self._values:
                if value is not None and value not in allowed:
                    raise ValueError(f"the field is never {value!r}. {choices(value, map(str, allowed))}")

    def _literal(self, text: str) -> object:
        if text[0] in "'\"":
            return self._read(text[1:-1])
        if text in ("null", "None"):
            return None
        if self._read is _untyped and re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?", text.lower()):
            return _untyped(parse(text.lower().encode()))
        return self._read(text)

    def matches(self, data: object) -> bool:
        data = self._field.of(data)
        try:
            value = None if data is None else self._read(data)
            if self._op in _ORDER:
                return bool(_ORDER[self._op](value, self._values[0]))  # type: ignore[arg-type]
        except (ValueError, TypeError, ArithmeticError):
            return self._op == "!="
        return (value in self._values) != (self._op == "!=")


class Filter:
    """Conditions that must all hold. `schema` is the entry type's, and decides how values compare."""

    def __init__(self, schema: Schema, tags: Tags = None, where: Where = None) -> None:
        self.tags = _parse_tags(tags)
        if isinstance(where, Mapping) or not isinstance(where, Iterable | None):
            raise InvalidInput(
                f"where={where!r} is not valid. Give text such as 'size > 3', or a list of it."
            )
        self.where = [where] if isinstance(where, str) else [str(text) for text in where or ()]
        self._clauses = [clause for text in self.where for clause in self._parse(text, schema)]

    @staticmethod
    def _parse(text: str, schema: Schema) -> list[_Clause]:
        clauses: list[_Clause] = []
        at = 0
        while at < len(text) or not clauses:
            match = _CLAUSE.match(text, at)
            if not match:
                raise InvalidInput(
                    f"where={text!r} is not 'field OP value', with OP one of = != < <= > >= in. "
                    f"Join clauses with 'and', and quote a value that holds , = < > or brackets."
                )
            try:
                clauses.append(_Clause(match, schema))
            except ValueError as error:
                raise InvalidInput(f"where={text!r} cannot apply to {match['field']!r}: {error}") from None
            at = match.end()
        return clauses

    def __bool__(self) -> bool:
        return bool(self.tags or self.where)

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for filters that say the same, in every process."""
        return sorted(self.tags.items()), self.where

    def matches_tags(self, tags: Mapping[str, str]) -> bool:
        return all(name in tags and value in (None, tags[name]) for name, value in self.tags.items())

    def matches_payload(self, payload: bytes) -> bool:
        if not self._clauses:
            return True
        data = parse(payload)
        return all(clause.matches(data) for clause in self._clauses)

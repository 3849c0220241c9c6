"""Python values as bytes, such that a later attempt gets back the same types. Nothing is pickled.

It is MessagePack. Any other type is extension 1, which holds the array `[kind, class path, state]`.
Extension 2 holds a value that was packed on its own.
"""

import dataclasses
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from pkgutil import resolve_name
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack
from django.db.models import Model
from django.utils.functional import Promise
from django.utils.safestring import SafeString
from pydantic import AnyUrl, BaseModel

from ..space.entries import MAX_BYTES
from . import rows

SCALARS = frozenset({type(None), bool, int, float, str, bytes})

_inside: ContextVar[tuple[int, ...]] = ContextVar("agentspaces_packing", default=())


class Unstorable(Exception):
    """Its message completes "... cannot be stored: "."""


# What `unpack` raises when classes are no longer as they were.
CHANGED = (ImportError, AttributeError, LookupError, TypeError, ValueError)


class Kind(NamedTuple):
    accepts: Callable[[type], bool]
    state: Callable[[Any], Any]
    rebuild: Callable[[Any, Any], Any]  # From the class and the state.


def _among(*classes: type) -> Callable[[type], bool]:
    return lambda cls: issubclass(cls, classes)


def _moment_state(value: datetime | time) -> Any:
    return [value.isoformat(), getattr(value.tzinfo, "key", None), value.fold]


def _moment(cls: Any, state: Any) -> Any:
    text, zone, fold = state
    value = cls.fromisoformat(text)
    return value.replace(tzinfo=ZoneInfo(zone) if zone else value.tzinfo, fold=fold)


def _storable(attributes: dict[str, Any]) -> dict[str, Any]:
    """Those that can be stored. Each is packed only once, however deep it lies."""
    kept = {}
    for name, value in attributes.items():
        with suppress(Unstorable):
            kept[name] = value if type(value) in SCALARS else msgpack.ExtType(2, pack(value))
    return kept


def row_state(row: Model) -> list[Any]:
    return rows.state_of(row, _storable)


def _default_dict_state(value: defaultdict[Any, Any]) -> Any:
    if not isinstance(value.default_factory, type):
        raise Unstorable("it holds a defaultdict whose factory is not a class")
    return [_type_state(value.default_factory), dict(value)]


def _type_state(hint: Any) -> list[Any]:
    """A generic class's parameter: a class, with parameters of its own if it is a list or the like."""
    origin = get_origin(hint) or hint
    with suppress(ImportError, AttributeError, ValueError):
        if isinstance(origin, type) and origin is not UnionType and resolve_name(path_of(origin)) is origin:
            return [path_of(origin), *map(_type_state, get_args(hint))]
    raise Unstorable(f"it refers to {hint!r}, which cannot be imported")


def _parameterised(cls: Any, parameters: list[Any]) -> Any:
    hints = tuple(_parameterised(resolve_name(path), rest) for path, *rest in parameters)
    return cls[hints] if hints else cls


def _model_state(value: BaseModel) -> Any:
    fields = {name: each for name, each in vars(value).items() if name in type(value).model_fields}
    try:
        parameters = list(map(_type_state, value.__pydantic_generic_metadata__["args"]))
    except Unstorable:  # The class without its parameters holds the same data.
        parameters = []
    return [fields, sorted(value.model_fields_set), value.model_extra, value.__pydantic_private__, parameters]


def _model(cls: Any, state: Any) -> Any:
    """Validators do not run again: they might change the value a second time."""
    fields, given, extra, private, parameters = state
    cls = _parameterised(cls, parameters)
    for name, field in cls.model_fields.items():
        if name not in fields and field.is_required():
            raise TypeError(f"{cls.__name__}.{name} has no stored value and no default")
    known = {
        name: fields[name]
        if name in fields
        else field.get_default(call_default_factory=True, validated_data=fields)
        for name, field in cls.model_fields.items()
    }
    value = cls.__new__(cls)
    hidden = {
        "__pydantic_fields_set__": set(given),
        "__pydantic_extra__": extra,
        "__pydantic_private__": private,
    }
    value.__setstate__({"__dict__": known, **hidden})
    return value


def _dataclass_state(value: Any) -> Any:
    fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return fields | _storable({k: v for k, v in getattr(value, "__dict__", {}).items() if k not in fields})


def _dataclass(cls: Any, state: Any) -> Any:
    value = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field.name in state:
            continue
        if field.default is not dataclasses.MISSING:
            state[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            state[field.name] = field.default_factory()
        else:
            raise TypeError(f"{cls.__name__}.{field.name} has no stored value and no default")
    for name, held in state.items():
        if name in cls.__dataclass_fields__ or hasattr(value, "__dict__"):
            object.__setattr__(value, name, held)
    return value


def _construct(cls: Any, state: Any) -> Any:
    return cls(state)


_AS_TEXT = (UUID, Decimal, Fraction, complex, PurePath, AnyUrl, SafeString)
_ADDRESSES = (IPv4Address, IPv6Address, IPv4Network, IPv6Network)

# The first that accepts a class is its kind. The names are stored.
KINDS = {
    "enum": Kind(_among(Enum), lambda value: value.value, _construct),
    "text": Kind(_among(*_AS_TEXT, *_ADDRESSES), lambda value: str.__str__(str(value)), _construct),
    "integer": Kind(lambda cls: cls is int, hex, lambda cls, text: int(text, 16)),  # Beyond 64 bits.
    "moment": Kind(_among(datetime, time), _moment_state, _moment),
    "date": Kind(_among(date), date.isoformat, lambda cls, text: cls.fromisoformat(text)),
    "duration": Kind(
        _among(timedelta), lambda v: [v.days, v.seconds, v.microseconds], lambda cls, s: cls(*s)
    ),
    "row": Kind(_among(Model), row_state, rows.rebuild),
    "model": Kind(_among(BaseModel), _model_state, _model),
    "dataclass": Kind(dataclasses.is_dataclass, _dataclass_state, _dataclass),
    "named": Kind(
        lambda cls: issubclass(cls, tuple) and hasattr(cls, "_asdict"),
        lambda v: v._asdict(),
        lambda cls, s: cls(**s),
    ),
    "tuple": Kind(lambda cls: cls is tuple, list, _construct),
    "set": Kind(lambda cls: cls in (set, frozenset), list, _construct),
    "defaults": Kind(
        lambda cls: cls is defaultdict, _default_dict_state, lambda cls, s: cls(resolve_name(s[0][0]), s[1])
    ),
    "mapping": Kind(lambda cls: cls in (OrderedDict, Counter), dict, _construct),
}


@cache
def kind_of(cls: type) -> str | None:
    return next((name for name, kind in KINDS.items() if kind.accepts(cls)), None)


def path_of(cls: type) -> str:
    cls = getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls
    return f"{cls.__module__}:{cls.__qualname__}"


@cache
def _class(kind: str, path: str) -> type:
    cls = resolve_name(path)
    if not isinstance(cls, type) or kind_of(cls) != kind:
        raise TypeError(f"{path} is no longer the kind of class that it was")
    return cls


def _extension(value: object) -> Any:
    cls: type = type(value)
    if isinstance(value, Promise):  # Such as gettext_lazy gives.
        return str.__str__(str(value))
    if cls.__module__.startswith("rest_framework.") and isinstance(
        value, dict | list
    ):  # A serializer's data.
        return dict(value) if isinstance(value, dict) else list(value)
    kind, path = kind_of(cls), path_of(cls)
    if kind is None:
        raise Unstorable(f"it holds a {cls.__qualname__}")
    try:
        _class(kind, path)
    except (ImportError, AttributeError, TypeError, ValueError):
        raise Unstorable(f"the class {cls.__name__} must be defined at the top of a module") from None
    if id(value) in (inside := _inside.get()):
        raise Unstorable("it contains itself")
    before = _inside.set((*inside, id(value)))
    try:
        return msgpack.ExtType(1, pack([kind, path, KINDS[kind].state(value)]))
    finally:
        _inside.reset(before)


def pack(value: object) -> bytes:
    try:
        data: bytes = msgpack.packb(
            value, default=_extension, strict_types=True, unicode_errors="surrogatepass"
        )
    except (ValueError, RecursionError):
        raise Unstorable("it contains itself, or is nested too deeply") from None
    if len(data) > MAX_BYTES:
        raise Unstorable(f"it is {len(data) / 2**20:.1f} MiB, over the limit of 32 MiB")
    return data


def _rebuilt(code: int, data: bytes) -> Any:
    if code == 2:
        return unpack(data)
    kind, path, state = unpack(data)
    return KINDS[kind].rebuild(_class(kind, path), state)


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_rebuilt, strict_map_key=False, unicode_errors="surrogatepass")

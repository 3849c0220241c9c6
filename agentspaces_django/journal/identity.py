"""Says which call of which function a step is, in a way that every process agrees on."""

import dis
import inspect
from collections.abc import Callable
from dataclasses import fields
from datetime import datetime, time
from functools import lru_cache, partial
from hashlib import sha256
from types import CodeType
from typing import Any, NamedTuple

from django.core.exceptions import EmptyResultSet
from django.db.models import Manager, Model, QuerySet
from django.utils.functional import LazyObject, Promise

from .values import KINDS, SCALARS, Unstorable, kind_of, pack, path_of

_CONTAINERS = (list, dict, set)
_MUTATORS = frozenset({"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear"})
_DEEPEST_FUNCTION = 3

# The captured objects that an attempt has met, by id, each with its digest.
Sightings = dict[int, tuple[object, bytes]]


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__qualname__", type(function).__qualname__))


class Identity:
    """Describes functions with what they are given, bound to and have captured.

    An argument counts in full or is refused. The rest may be anything, so it counts as far as it is data.
    """

    def __init__(self, sightings: Sightings, *, timeless: bool = False) -> None:
        """`timeless` leaves out what may be a reading of the clock."""
        self.rows: list[Model] = []  # The model instances met, which the function may change.
        self._sightings = sightings
        self._timeless = timeless
        self._lenient = False
        self._functions: list[object] = []

    def of_call(self, call: partial[Any]) -> bytes:
        try:
            return pack(self._value(call))
        except RecursionError:
            raise Unstorable("it contains itself, or is nested too deeply") from None

    def of_tool(self, function: Callable[..., Any]) -> Any:
        if isinstance(function, partial):
            bound = [*function.args, *(each for _, each in sorted(function.keywords.items()))]
            return [self.of_tool(function.func), [self._held(each, containers=True) for each in bound]]
        return self._function(function)

    def _value(self, value: Any) -> Any:
        cls: type = value.__class__ if isinstance(value, LazyObject) else type(value)  # As `request.user` is.
        if self._timeless and cls in (float, datetime, time):
            return None
        if cls in SCALARS:
            return value
        if isinstance(value, Promise):
            return str(value)
        if isinstance(value, list):
            return ["list", *map(self._value, value)]
        if isinstance(value, dict):
            return ["dict", *sorted(pack(list(map(self._value, item))) for item in value.items())]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(pack(self._value(each)) for each in value)]
        if isinstance(value, partial):
            return ["call", self._value(value.func), self._value([list(value.args), value.keywords])]
        if isinstance(value, Model | Manager | QuerySet):
            return self._orm(value)
        if kind := kind_of(cls):
            return [path_of(cls), self._value(_said(kind, value))]
        if callable(value) or hasattr(cls, "__agent__"):
            return self._function(value)
        if self._lenient:
            return None
        raise Unstorable(f"it holds a {cls.__qualname__}")

    def _orm(self, value: Model | Manager[Any] | QuerySet[Any]) -> Any:
        if isinstance(value, Manager):
            return [value.model._meta.label, self._held(getattr(value, "instance", None))]
        if isinstance(value, QuerySet):
            try:
                sql, parameters = value.query.get_compiler(value.db).as_sql()
            except EmptyResultSet:
                sql, parameters = "", ()
            return [sql, self._leniently(list(parameters))]
        self.rows.append(value)
        if not value._state.adding:
            return [value._meta.label, str(value.pk)]
        # A callable default, such as uuid4 or now, gives another value on each attempt.
        given = [
            each
            for each in value._meta.concrete_fields
            if not (each.has_default() and callable(each.default))
        ]
        return [value._meta.label, self._leniently([vars(value).get(each.attname) for each in given])]

    def _leniently(self, value: Any) -> Any:
        before, self._lenient = self._lenient, True
        try:
            return self._value(value)
        except (RecursionError, Unstorable):
            return None
        finally:
            self._lenient = before

    def _held(self, value: Any, *, containers: bool = False) -> Any:
        """Something bound or captured. If it can change, it counts as this attempt first saw it.

        A later attempt skips the steps that changed it since, and must still arrive at the same keys.
        """
        cls: type = type(value)
        if isinstance(value, _CONTAINERS) and not (containers and cls in _CONTAINERS):
            return None
        if cls not in _CONTAINERS and kind_of(cls) not in ("model", "dataclass"):
            return self._leniently(value)
        slot = 2 * id(value) + self._timeless
        if slot not in self._sightings:
            self._sightings[slot] = value, sha256(pack(self._leniently(value))).digest()
        return self._sightings[slot][1]

    def _function(self, function: Any) -> Any:
        named = function if hasattr(function, "__qualname__") else type(function)
        said = [getattr(named, "__module__", None), named.__qualname__]
        if len(self._functions) == _DEEPEST_FUNCTION or any(each is function for each in self._functions):
            return said
        self._functions.append(function)
        try:
            if inspect.isroutine(function):
                said += [
                    self._held(getattr(function, "__self__", None)),
                    self._closure(inspect.unwrap(function)),
                ]
            return said
        finally:
            self._functions.pop()

    def _closure(self, function: Any) -> Any:
        if not inspect.isfunction(function) or "<" not in function.__qualname__:
            return None
        words, cells, mutates = _reading(function.__code__)
        held = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        held += [_content(function.__closure__[index]) for index in cells if function.__closure__]
        return [words, [self._held(each, containers=not mutates) for each in held]]


def _said(kind: str, value: Any) -> Any:
    """Private and cached attributes are not part of what a value says."""
    if kind == "dataclass":
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if kind == "model":
        return [{name: vars(value).get(name) for name in type(value).model_fields}, value.model_extra]
    return KINDS[kind].state(value)


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is not assigned yet.
        return None


class _Reading(NamedTuple):
    words: str  # What tells a lambda from its neighbours.
    cells: list[int]  # The captured variables that stand in for arguments.
    mutates: bool  # It changes a container, so those that it captures are its state and not its input.


@lru_cache(maxsize=1024)
def _reading(code: CodeType) -> _Reading:
    instructions = list(dis.get_instructions(code))
    assigned = {each.argval for each in instructions if each.opname == "STORE_DEREF"}
    constants = [each for each in code.co_consts if type(each) in SCALARS and each is not None]
    return _Reading(
        repr([code.co_names, code.co_freevars, constants]) if code.co_name == "<lambda>" else "",
        [index for index, name in enumerate(code.co_freevars) if name not in (*assigned, "attempt")],
        not _MUTATORS.isdisjoint(code.co_names)
        or any(each.opname == "STORE_SUBSCR" for each in instructions),
    )

"""Says which call of which function a step is, in a way that every process agrees on."""

import dis
import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from django.db.models import Model
from django.utils.functional import LazyObject

from .values import KINDS, Unstorable, kind_of, pack, path_of

_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_UNCHANGING = frozenset({"enum", "text", "moment", "date", "duration"})


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def of_call(call: partial[Any]) -> bytes:
    """Raises Unstorable if an argument cannot be told apart from others."""
    try:
        return pack(_value(call))
    except RecursionError:
        raise Unstorable("it contains itself, or is nested too deeply") from None


def of_tool(function: Callable[..., Any]) -> Any:
    """What a tool is bound to may be anything, so only what cannot change counts."""
    if isinstance(function, partial):
        bound = [*function.args, *(each for _, each in sorted(function.keywords.items()))]
        return [of_tool(function.func), list(map(_if_steady, bound))]
    return _function(function)


def _value(value: Any) -> Any:
    cls: type = value.__class__ if isinstance(value, LazyObject) else type(value)  # Such as `request.user`.
    if cls in _SCALARS:
        return value
    if isinstance(value, list):
        return ["list", *map(_value, value)]
    if isinstance(value, dict):
        return ["dict", *sorted(pack([_value(key), _value(each)]) for key, each in value.items())]
    if isinstance(value, set | frozenset):
        return ["set", *sorted(pack(_value(each)) for each in value)]
    if isinstance(value, partial):
        return ["call", _value(value.func), _value(list(value.args)), _value(value.keywords)]
    if isinstance(value, Model):
        unsaved = (
            [each.value_from_object(value) for each in value._meta.concrete_fields]
            if value._state.adding
            else []
        )
        return [value._meta.label, str(value.pk), _value(unsaved)]
    if kind := kind_of(cls):
        # A model's private attributes and the list of fields that were set are not part of what it says.
        state = [dict(value)] if kind == "model" else KINDS[kind].state(value)
        return [path_of(cls), _value(state)]
    if callable(value) or hasattr(cls, "__agent__"):
        return _function(value)
    raise Unstorable(f"it holds a {cls.__qualname__}")


def _if_steady(value: Any) -> Any:
    """The value, unless finished steps may have changed it: they would not when they are skipped."""
    cls: type = type(value)
    if cls is tuple:
        return list(map(_if_steady, value))
    saved = isinstance(value, Model) and not value._state.adding
    return _value(value) if cls in _SCALARS or saved or (kind_of(cls) or "") in _UNCHANGING else None


def _function(function: Any) -> Any:
    named = function if hasattr(function, "__qualname__") else type(function)
    said = [
        getattr(named, "__module__", None),
        named.__qualname__,
        _if_steady(getattr(function, "__self__", None)),
    ]
    if inspect.isfunction(function) and ("<" in function.__qualname__):
        words, cells = _reading(function.__code__)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        held = [_content(function.__closure__[index]) for index in cells if function.__closure__]
        said += [words, list(map(_if_steady, [*defaults, *held]))]
    return said


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is not assigned yet.
        return None


@lru_cache(maxsize=1024)
def _reading(code: CodeType) -> tuple[str, list[int]]:
    """What tells a lambda from its neighbours, and the captured variables that stand in for arguments."""
    assigned = {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF"}
    cells = [index for index, name in enumerate(code.co_freevars) if name not in (*assigned, "attempt")]
    constants = [each for each in code.co_consts if type(each) in _SCALARS and each is not None]
    return repr([code.co_names, code.co_freevars, constants]) if code.co_name == "<lambda>" else "", cells

"""`@agent` and `@take`. They only record what was said: the registry checks it, for `manage.py check`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload

from ..durations import Duration
from ..exceptions import choices

if TYPE_CHECKING:
    from ..space.filters import Tags, Where
    from .handlers import Handler, Site

Class = TypeVar("Class", bound=type)
Method = TypeVar("Method", bound=Callable[..., Any])

SAME_SPACE = "<same>"


@dataclass(frozen=True, eq=False)
class AgentDeclaration:
    cls: type
    name: str | None
    description: str | None


class HandlerOptions(TypedDict, total=False):
    """What every handler's decorator accepts."""

    space: str | None  # By default, the first of SPACES.
    lease: Duration
    tags: Tags
    where: Where
    attempts: int
    result_space: str | None  # Where a returned entry is written. By default `space`; None for nowhere.
    concurrency: int | None  # In each process.
    own_output: bool  # It also receives what it returned itself.
    description: str | None


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What `@take` said. Each other decorator has a subclass."""

    space: str | None = None
    lease: Duration = "10m"
    tags: Tags = None
    where: Where = None
    attempts: int = 3
    result_space: str | None = SAME_SPACE
    concurrency: int | None = None
    own_output: bool = False
    description: str | None = None

    def handler(self, site: Site) -> Handler:
        """Raises InvalidInput if the declaration is mistaken."""
        return site.handler(self)

    def adjust(self, site: Site, own: Handler, siblings: list[Handler]) -> list[Handler]:
        """The agent's handlers, for a declaration that bears on the others."""
        return siblings


def declare(decorator: str, kind: type[Declaration], method: Any, said: Mapping[str, Any]) -> Any:
    """Decorates `method`, or gives the decorator if there is none yet."""
    known = [each.name for each in fields(kind)]
    for name in said.keys() - known:
        raise TypeError(f"@{decorator} has no option {name!r}. {choices(name, known)}")

    def mark(method: Any) -> Any:
        if isinstance(method, staticmethod | classmethod):  # The class gives out the function inside.
            mark(method.__func__)
            return method
        if not callable(method):
            raise TypeError(
                f"@{decorator} goes on a method, and takes only keywords such as space=; it got {method!r}."
            )
        method.__declared__ = (*getattr(method, "__declared__", ()), kind(**said))
        return method

    return mark if method is None else mark(method)


def declare_with(
    decorator: str, kind: type[Declaration], name: str, first: Any, said: Mapping[str, Any]
) -> Any:
    """For a decorator whose first argument is the option `name`, or else the method, when it is used bare."""
    if callable(first) or isinstance(first, classmethod):
        return declare(decorator, kind, first, said)
    return declare(decorator, kind, None, {name: first, **said})


declared: dict[str, AgentDeclaration] = {}
on_change: list[Callable[[], None]] = []


@overload
def agent(cls: Class, /) -> Class: ...
@overload
def agent(*, name: str | None = None, description: str | None = None) -> Callable[[Class], Class]: ...
def agent(cls: Any = None, /, *, name: str | None = None, description: str | None = None) -> Any:
    """Makes a class an agent. Each worker process creates one instance, with no arguments.

    `name` defaults to the class name in snake case, and `description` to the docstring.
    """

    def record(cls: Class) -> Class:
        if not isinstance(cls, type):
            raise TypeError(f"@agent goes on a class, and takes only keywords such as name=; it got {cls!r}.")
        declared[f"{cls.__module__}.{cls.__qualname__}"] = AgentDeclaration(cls, name, description)
        cls.__agent__ = True  # type: ignore[attr-defined]
        for callback in on_change:
            callback()
        return cls

    return record if cls is None else record(cls)


@overload
def take(method: Method, /) -> Method: ...
@overload
def take(**options: Unpack[HandlerOptions]) -> Callable[[Method], Method]: ...
def take(method: Any = None, /, **options: Unpack[HandlerOptions]) -> Any:
    """Makes a method the handler of the entries of its parameter's type, in `space`.

    What it returns goes to the caller and, if it is an entry, to `result_space` (None for nowhere).
    """
    return declare("take", Declaration, method, options)

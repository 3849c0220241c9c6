"""`@agent` and `@take`. They only record what was said: the registry checks it, for `manage.py check`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from ..durations import Duration
from ..space.filters import Tags, Where

Class = TypeVar("Class", bound=type)
Method = TypeVar("Method", bound=Callable[..., Any])

SAME_SPACE = "<same>"


@dataclass(frozen=True, eq=False)
class AgentDeclaration:
    cls: type
    name: str | None
    description: str | None


@dataclass(frozen=True)
class TakeDeclaration:
    space: str | None
    lease: Duration
    tags: Tags
    where: Where
    attempts: int
    result_space: str | None
    concurrency: int | None
    own_output: bool
    description: str | None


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

    def declare(cls: Class) -> Class:
        if not isinstance(cls, type):
            raise TypeError(f"@agent goes on a class, and takes only keywords such as name=; it got {cls!r}.")
        declared[f"{cls.__module__}.{cls.__qualname__}"] = AgentDeclaration(cls, name, description)
        cls.__agent__ = True  # type: ignore[attr-defined]
        for callback in on_change:
            callback()
        return cls

    return declare if cls is None else declare(cls)


@overload
def take(method: Method, /) -> Method: ...
@overload
def take(
    *,
    space: str | None = None,
    lease: Duration = "10m",
    tags: Tags = None,
    where: Where = None,
    attempts: int = 3,
    result_space: str | None = SAME_SPACE,
    concurrency: int | None = None,
    own_output: bool = False,
    description: str | None = None,
) -> Callable[[Method], Method]: ...
def take(
    method: Any = None,
    /,
    *,
    space: str | None = None,
    lease: Duration = "10m",
    tags: Tags = None,
    where: Where = None,
    attempts: int = 3,
    result_space: str | None = SAME_SPACE,
    concurrency: int | None = None,
    own_output: bool = False,
    description: str | None = None,
) -> Any:
    """Makes a method the handler of the entries of its parameter's type, in `space`.

    What it returns goes to the caller and, if it is an entry, to `result_space` (None for nowhere).
    """
    said = TakeDeclaration(
        space, lease, tags, where, attempts, result_space, concurrency, own_output, description
    )

    def declare(method: Any) -> Any:
        if isinstance(method, staticmethod | classmethod):  # The class gives out the function inside.
            declare(method.__func__)
            return method
        if not callable(method):
            raise TypeError(
                f"@take goes on a method, and takes only keywords such as space=; it got {method!r}."
            )
        method.__takes__ = (*getattr(method, "__takes__", ()), said)
        return method

    return declare if method is None else declare(method)

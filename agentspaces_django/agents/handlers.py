"""A handler is a declared method, checked and ready to run."""

import inspect
import typing
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from asgiref.sync import iscoroutinefunction

from ..conf import check_space, settings
from ..durations import seconds
from ..exceptions import InvalidInput
from ..space.entries import EntryType, entry_type, is_entry_class
from ..space.filters import Filter, Schema
from ..space.lanes import Lane
from ..space.takes import Outcome
from .declarations import SAME_SPACE, Declaration
from .results import result_schema
from .returns import Act, Tagged

if TYPE_CHECKING:
    from ..runtime.attempt import Attempt


@dataclass(frozen=True, eq=False, kw_only=True)
class Handler:
    """As it stands, `@take`. Other declarations bring a lane or a `handle` of their own."""

    lane: Lane
    input: EntryType
    outputs: tuple[EntryType, ...]  # The entry types that its return annotation names.
    description: str
    is_async: bool
    lease: float
    attempts: int
    concurrency: int
    result_space: str | None
    own_output: bool
    reads: tuple[EntryType, ...] = ()  # The entry types that it is given besides `input`.
    about: dict[str, Any] = field(default_factory=dict)  # JSON for its card.
    returns: Any = Any  # Its return hint.

    @cached_property
    def result_schema(self) -> Schema:
        return result_schema(self.returns)

    async def handle(self, attempt: "Attempt") -> Outcome:
        """One attempt. It may wait only through `attempt.face`."""
        return attempt.complete(await attempt.call(self.input.decode(attempt.payload())))


Kind = TypeVar("Kind", bound=Handler)


def entry_classes(annotation: Any) -> list[type]:
    if is_entry_class(annotation) and annotation is not Tagged:
        if issubclass(annotation, Act):
            return entry_classes(typing.get_type_hints(annotation.answer)["return"])
        return [annotation]
    return [cls for argument in typing.get_args(annotation) for cls in entry_classes(argument)]


def default_space(name: str | None) -> str:
    return check_space(name or next(iter(settings().spaces), "work"))


def positive(value: object, name: str) -> int:
    if type(value) is not int or value < 1:
        raise InvalidInput(f"{name}={value!r} must be a whole number, 1 or more.")
    return value


@dataclass(frozen=True)
class Site:
    """The method that a declaration is on."""

    cls: type
    agent: str  # peer/name
    name: str

    def __post_init__(self) -> None:
        if inspect.isgeneratorfunction(self.method) or inspect.isasyncgenfunction(self.method):
            raise InvalidInput("A handler cannot yield. Return Entries(...), or use current_take().emit().")

    @cached_property
    def method(self) -> Any:
        return getattr(self.cls, self.name)

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        """Without self."""
        found = list(inspect.signature(self.method).parameters.values())
        bound = isinstance(inspect.getattr_static(self.cls, self.name), staticmethod | classmethod)
        return found if bound else found[1:]

    @cached_property
    def hints(self) -> dict[str, Any]:
        try:
            return typing.get_type_hints(self.method)
        except NameError as error:
            raise InvalidInput(
                f"Its type hints cannot be read: {error}. Import that name at run time."
            ) from None
        except (AttributeError, SyntaxError, TypeError) as error:
            raise InvalidInput(f"Its type hints cannot be read: {error}.") from None

    def expect(self, count: int, usage: str) -> None:
        """Refuses a method that cannot be called with `count` arguments."""
        if len(self.parameters) < count or any(
            each.default is each.empty for each in self.parameters[count:]
        ):
            raise InvalidInput(usage)

    def entry_at(self, index: int) -> EntryType:
        """The entry type that a parameter's hint names."""
        if (name := self.parameters[index].name) not in self.hints:
            raise InvalidInput(f"Give {name!r} a type hint: it says which entries to take.")
        if not isinstance(hint := self.hints[name], type):
            raise InvalidInput(f"A handler takes one entry class, not {hint}. Give each its own method.")
        return entry_type(hint)

    def entry(self) -> EntryType:
        """The type of its only parameter."""
        self.expect(1, "A handler takes self and one entry, as in `def run(self, brief: Brief)`.")
        return self.entry_at(0)

    def lane(self, said: Declaration, takes: EntryType, cls: Any = Lane, **particular: Any) -> Any:
        space = default_space(said.space)
        wanted = Filter(takes.schema, said.tags, said.where)
        return cls(space, takes.name, wanted, self.agent, self.name, **particular)

    def handler(self, said: Declaration) -> Handler:
        return self.build(Handler, said, self.entry())

    def build(
        self,
        kind: type[Kind],
        said: Declaration,
        takes: EntryType,
        lane: Lane | None = None,
        **particular: Any,
    ) -> Kind:
        lane = lane or self.lane(said, takes)
        result_space = lane.space if said.result_space == SAME_SPACE else said.result_space
        concurrency = settings().worker.concurrency if said.concurrency is None else said.concurrency
        common: dict[str, Any] = {
            "lane": lane,
            "input": takes,
            "outputs": tuple(map(entry_type, entry_classes(self.hints.get("return")))),
            "returns": self.hints.get("return", Any),
            "description": str(said.description or inspect.getdoc(self.method) or ""),
            "is_async": iscoroutinefunction(self.method),
            "lease": seconds(said.lease, "lease"),
            "attempts": positive(said.attempts, "attempts"),
            "concurrency": positive(concurrency, "concurrency"),
            "result_space": result_space and check_space(result_space),
            "own_output": said.own_output,
        }
        return kind(**common | particular)

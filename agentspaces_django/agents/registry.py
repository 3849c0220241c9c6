"""The agents that this project declares, checked and ready to run."""

import inspect
import re
import threading
import typing
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from asgiref.sync import iscoroutinefunction

from ..conf import check_space, settings
from ..durations import seconds
from ..exceptions import InvalidInput, choices
from ..space.entries import EntryType, entry_type, is_entry_class
from ..space.filters import Filter
from ..space.lanes import Lane
from ..space.names import check_name
from . import declarations
from .declarations import SAME_SPACE, AgentDeclaration, TakeDeclaration
from .returns import Tagged


@dataclass(frozen=True, eq=False)
class Handler:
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


@dataclass(eq=False)
class Agent:
    cls: type
    name: str
    description: str
    handlers: list[Handler]
    instance: Any = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def instantiate(self) -> Any:
        with self._lock:
            if self.instance is None:
                self.instance = self.cls()
        return self.instance


@dataclass(frozen=True, eq=False)
class Registry:
    agents: dict[str, Agent]
    problems: list[str]

    def deployed(self) -> list[Agent]:
        """The agents that this deployment's workers run."""
        wanted = settings().agents
        return [each for name, each in self.agents.items() if wanted is None or name in wanted]


def _entry_classes(annotation: Any) -> list[type]:
    if is_entry_class(annotation) and annotation is not Tagged:
        return [annotation]
    return [cls for argument in typing.get_args(annotation) for cls in _entry_classes(argument)]


def _signature(cls: type, name: str) -> tuple[EntryType, tuple[EntryType, ...]]:
    method = getattr(cls, name)
    parameters = list(inspect.signature(method).parameters.values())
    if not isinstance(inspect.getattr_static(cls, name), staticmethod | classmethod):
        parameters = parameters[1:]
    if not parameters or any(each.default is each.empty for each in parameters[1:]):
        raise InvalidInput("A handler takes self and one entry, as in `def run(self, brief: Brief)`.")
    if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
        raise InvalidInput("A handler cannot yield. Return Entries(...), or use current_take().emit().")
    try:
        hints = typing.get_type_hints(method)
    except NameError as error:
        raise InvalidInput(f"Its type hints cannot be read: {error}. Import that name at run time.") from None
    except (AttributeError, SyntaxError, TypeError) as error:
        raise InvalidInput(f"Its type hints cannot be read: {error}.") from None
    if parameters[0].name not in hints:
        raise InvalidInput(f"Give {parameters[0].name!r} a type hint: it says which entries to take.")
    if not isinstance(hint := hints[parameters[0].name], type):
        raise InvalidInput(f"A handler takes one entry class, not {hint}. Give each its own method.")
    return entry_type(hint), tuple(map(entry_type, _entry_classes(hints.get("return"))))


def _count(value: object, name: str) -> int:
    if type(value) is not int or value < 1:
        raise InvalidInput(f"{name}={value!r} must be a whole number, 1 or more.")
    return value


def _handler(cls: type, agent_name: str, name: str, said: TakeDeclaration) -> Handler:
    takes, returns = _signature(cls, name)
    conf = settings()
    space = check_space(said.space or next(iter(conf.spaces), "work"))
    result_space = space if said.result_space == SAME_SPACE else said.result_space
    method = getattr(cls, name)
    return Handler(
        lane=Lane(
            space, takes.name, Filter(takes.schema, said.tags, said.where), f"{conf.peer}/{agent_name}", name
        ),
        input=takes,
        outputs=returns,
        description=str(said.description or inspect.getdoc(method) or ""),
        is_async=iscoroutinefunction(method),
        lease=seconds(said.lease, "lease"),
        attempts=_count(said.attempts, "attempts"),
        concurrency=_count(
            conf.worker.concurrency if said.concurrency is None else said.concurrency, "concurrency"
        ),
        result_space=result_space and check_space(result_space),
        own_output=said.own_output,
    )


def _agent(path: str, said: AgentDeclaration, problems: list[str]) -> Agent:
    cls = said.cls
    snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()
    name = check_name(said.name or snake_case, "agent")
    parameters = inspect.signature(cls).parameters.values()
    if any(p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        raise InvalidInput("Workers create an agent with no arguments, so __init__ must need none.")
    takes = {method: getattr(getattr(cls, method, None), "__takes__", ()) for method in dir(cls)}
    if not any(takes.values()):
        raise InvalidInput("It has no handler. Decorate a method with @take.")
    handlers = []
    for method, declared in takes.items():
        try:
            if len(declared) > 1:
                raise InvalidInput("It has @take twice. Give each its own method.")
            handlers += [_handler(cls, name, method, each) for each in declared]
        except InvalidInput as error:
            problems.append(f"{path}.{method}: {error}")
    return Agent(cls, name, str(said.description or inspect.cleandoc(cls.__doc__ or "")), handlers)


def _type_clashes(agents: list[Agent]) -> list[str]:
    classes = defaultdict(set)
    for handler in (handler for each in agents for handler in each.handlers):
        for described in (handler.input, *handler.outputs):
            classes[described.name].add(described.path)
    return [
        f"{' and '.join(sorted(paths))} share the entry type name {name!r}. "
        f'Give one of them its own: __entry_type__ = "Other{name}".'
        for name, paths in classes.items()
        if len(paths) > 1
    ]


@cache
def registry() -> Registry:
    agents: dict[str, Agent] = {}
    problems: list[str] = []
    for path, said in declarations.declared.items():
        try:
            found = _agent(path, said, problems)
            if agents.setdefault(found.name, found) is not found:
                raise InvalidInput(f"Another agent is named {found.name!r}. Use @agent(name=...) on one.")
        except InvalidInput as error:
            problems.append(f"{path}: {error}")
    problems += _type_clashes(list(agents.values()))
    problems += [
        f"AGENTSPACES[{setting!r}] names {name!r}, which no agents.py declares. {choices(name, agents)}"
        for setting, names in (("AGENTS", settings().agents or ()), ("AGENT_KEYS", settings().agent_keys))
        for name in names
        if name not in agents
    ]
    return Registry(agents, problems)


declarations.on_change.append(registry.cache_clear)

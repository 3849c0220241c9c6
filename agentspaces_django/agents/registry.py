"""The agents that this project declares, checked and ready to run."""

from __future__ import annotations

import inspect
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from django.utils.module_loading import import_string

from ..conf import settings
from ..exceptions import InvalidInput, choices
from ..space.names import check_name
from . import declarations
from .declarations import AgentDeclaration

if TYPE_CHECKING:
    from .handlers import Handler

# The fleet's own agents. Each function gives those that the settings call for.
BUILT_IN = (
    "agentspaces_django.coordination.clerk.agents",
    "agentspaces_django.serving.agents",
    "agentspaces_django.assets.agents",
    "agentspaces_django.bridge.sequels.agents",
)


@dataclass(eq=False)
class Agent:
    cls: type
    name: str
    description: str
    handlers: list[Handler]
    built_in: bool = False  # It is the fleet's own, and so is in no list of agents.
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

    @cached_property
    def built_in(self) -> list[Agent]:
        return [each for path in BUILT_IN for each in import_string(path)()]

    def deployed(self) -> list[Agent]:
        """The agents that this deployment's workers run."""
        wanted = settings().agents
        return [
            each for name, each in self.agents.items() if wanted is None or name in wanted
        ] + self.built_in


def _agent(path: str, said: AgentDeclaration, problems: list[str]) -> Agent:
    from .handlers import Site  # It needs pydantic, which a project with no agents does not load.

    cls = said.cls
    snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()
    name = check_name(said.name or snake_case, "agent")
    parameters = inspect.signature(cls).parameters.values()
    if any(p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        raise InvalidInput("Workers create an agent with no arguments, so __init__ must need none.")
    methods = {method: getattr(getattr(cls, method, None), "__declared__", ()) for method in dir(cls)}
    if not any(methods.values()):
        raise InvalidInput("It has no handler. Decorate a method with @take.")

    @contextmanager
    def reporting(method: str) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            problems.append(f"{path}.{method}: {error}")

    made = []
    for method, declared in methods.items():
        with reporting(method):
            if len(declared) > 1:
                raise InvalidInput("It is declared as a handler twice. Give each its own method.")
            site = Site(cls, f"{settings().peer}/{name}", method)
            made += [(each, site, each.handler(site)) for each in declared]
    handlers = [handler for _, _, handler in made]
    for declaration, site, handler in made:
        with reporting(site.name):
            handlers = declaration.adjust(site, handler, handlers)
    return Agent(cls, name, str(said.description or inspect.cleandoc(cls.__doc__ or "")), handlers)


def _type_clashes(agents: list[Agent]) -> list[str]:
    classes = defaultdict(set)
    for handler in (handler for each in agents for handler in each.handlers):
        for described in (handler.input, *handler.reads, *handler.outputs):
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

"""System checks. These need neither Redis nor the database; those of `deploy` ask Redis."""

import sys
from collections.abc import Iterator
from inspect import getmembers, isclass, isfunction
from typing import Any

from django.apps import apps
from django.contrib.auth import get_user_model
from django.core.checks import Error
from django.db import router

from ..conf import extension, settings
from ..conf.readers import marked
from ..exceptions import Misconfigured, choices
from .redis_url import url_problems


def _undeclared_agents() -> Iterator[str]:
    """Classes in an agents.py that have handlers, but neither @agent nor a subclass to inherit them."""
    for app in apps.get_app_configs():
        module = sys.modules.get(f"{app.name}.agents")
        for _, cls in getmembers(module, isclass):
            handles = any(isfunction(each) and hasattr(each, "__declared__") for each in vars(cls).values())
            if handles and "__agent__" not in vars(cls) and not type.__subclasses__(cls):
                yield f"{cls.__module__}.{cls.__qualname__}"


def _routing_problems() -> Iterator[Error]:
    tokens = router.db_for_write(apps.get_model("agentspaces_django.Token"))
    if tokens != (users := router.db_for_write(get_user_model())):
        message = (
            f"A router puts the fleet's tokens in database {tokens!r}, but they have a foreign key to the "
            f"users in {users!r}. Route the model agentspaces_django.Token there."
        )
        yield Error(message, id="agentspaces.E005")


def problems(**kwargs: Any) -> list[Error]:
    try:
        conf = settings()
    except Misconfigured as error:
        return [Error(line, id="agentspaces.E001") for line in str(error).splitlines()]
    found = []
    for point, path in marked(conf, "methods"):
        try:
            for method in point.metadata["methods"] if path != point.default else ():
                if not callable(getattr(extension(path), method, None)):
                    raise Misconfigured(f"AGENTSPACES names {path!r}, which needs a method {method}().")
        except Misconfigured as error:
            found.append(Error(str(error), id="agentspaces.E002"))
    found += url_problems(conf.redis_url)
    found += _routing_problems()
    for path in _undeclared_agents():
        found.append(
            Error(f"{path} has handlers, but would never run. Put @agent above it.", id="agentspaces.E003")
        )

    from ..agents.registry import registry

    for name in sorted(conf.agent_keys.keys() - registry().agents.keys()):
        message = f"AGENTSPACES['AGENT_KEYS'] names no agent {name!r}. {choices(name, registry().agents)}"
        found.append(Error(message, id="agentspaces.E001"))
    return found + [Error(problem, id="agentspaces.E003") for problem in registry().problems]

"""System checks. They need neither Redis nor the database."""

from typing import Any

from django.core.checks import Error

from .conf import extension, settings
from .exceptions import Misconfigured


def problems(**kwargs: Any) -> list[Error]:
    try:
        conf = settings()
    except Misconfigured as error:
        return [Error(line, id="agentspaces.E001") for line in str(error).splitlines()]
    found = []
    defaults = type(conf)()
    for path, default, method in [
        (conf.task_access, defaults.task_access, "allows"),
        (conf.tools.filter, defaults.tools.filter, "allows"),
        (conf.tools.naming, defaults.tools.naming, "names"),
    ]:
        try:
            if path != default and not callable(getattr(extension(path), method, None)):
                raise Misconfigured(f"AGENTSPACES names {path!r}, which needs a method {method}().")
        except Misconfigured as error:
            found.append(Error(str(error), id="agentspaces.E002"))

    from .agents.registry import registry

    return found + [Error(problem, id="agentspaces.E003") for problem in registry().problems]

"""System checks. They need neither Redis nor the database."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from inspect import getmembers, isclass, isfunction
from typing import Any

from django.apps import apps
from django.conf import settings as django_settings
from django.core.checks import Error

from .conf import extension, settings
from .conf.readers import marked
from .exceptions import Misconfigured, choices


def _database(url: str, **options: Any) -> tuple[object, ...]:
    """Which Redis database a URL names, however it is spelled."""
    from redis.connection import parse_url

    parts = options | parse_url(url)  # type: ignore[no-untyped-call]
    host = parts.get("host", "localhost")
    server = "localhost" if host in ("127.0.0.1", "::1") else host
    return parts.get("path"), server, parts.get("port", 6379), int(parts.get("db", 0))


def _caches_sharing(url: str) -> Iterator[str]:
    for alias, cache in django_settings.CACHES.items():
        servers = cache.get("LOCATION") or ""
        with suppress(ValueError, TypeError):  # It is not a Redis cache.
            primary = re.split("[;,]", servers)[0] if isinstance(servers, str) else servers[0]
            if _database(str(primary), db=cache.get("OPTIONS", {}).get("db", 0)) == _database(url):
                yield alias


def _undeclared_agents() -> Iterator[str]:
    """Classes in an agents.py that have handlers, but neither @agent nor a subclass to inherit them."""
    for app in apps.get_app_configs():
        module = sys.modules.get(f"{app.name}.agents")
        for _, cls in getmembers(module, isclass):
            handles = any(isfunction(each) and hasattr(each, "__declared__") for each in vars(cls).values())
            if handles and "__agent__" not in vars(cls) and not type.__subclasses__(cls):
                yield f"{cls.__module__}.{cls.__qualname__}"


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
    for alias in _caches_sharing(conf.redis_url):
        message = (
            f"CACHES[{alias!r}] uses the fleet's Redis database, so cache.clear() would delete every task. "
            f"End its LOCATION or AGENTSPACES['REDIS_URL'] with another database number, such as /1."
        )
        found.append(Error(message, id="agentspaces.E004"))
    for path in _undeclared_agents():
        found.append(
            Error(f"{path} has handlers, but would never run. Put @agent above it.", id="agentspaces.E003")
        )

    from .agents.registry import registry

    for name in sorted(conf.agent_keys.keys() - registry().agents.keys()):
        message = f"AGENTSPACES['AGENT_KEYS'] names no agent {name!r}. {choices(name, registry().agents)}"
        found.append(Error(message, id="agentspaces.E001"))
    return found + [Error(problem, id="agentspaces.E003") for problem in registry().problems]

"""What is wrong with REDIS_URL, as far as can be told without connecting."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings as django_settings
from django.core.checks import Error

from ..exceptions import Misconfigured
from ..redis_url import RedisUrl, parse


def _database(url: str, **options: Any) -> tuple[object, ...]:
    """Which Redis database a URL names, however it is spelled."""
    from redis.connection import parse_url

    parts = options | parse_url(url)  # type: ignore[no-untyped-call]
    host = parts.get("host", "localhost")
    server = "localhost" if host in ("127.0.0.1", "::1") else host
    return parts.get("path"), server, parts.get("port", 6379), int(parts.get("db", 0))


def _caches_sharing(url: RedisUrl) -> Iterator[str]:
    # A cache that uses Sentinels names the service where a host would be.
    nodes = [(url.service.lower(), 6379)] if url.service else url.nodes
    ours = [url.at(node) for node in nodes] or [url.at()]
    for alias, cache in django_settings.CACHES.items():
        servers: Any = cache["LOCATION"] if "://" in str(cache.get("LOCATION")) else None
        with suppress(ValueError, TypeError):  # It is not a Redis cache.
            primary = re.split("[;,]", servers)[0] if isinstance(servers, str) else servers[0]
            if _database(str(primary), db=cache.get("OPTIONS", {}).get("db", 0)) in map(_database, ours):
                yield alias


def url_problems(text: str) -> Iterator[Error]:
    url = parse(text)
    if url.options:
        from ..space.address import check_options

        try:
            check_options(text)
        except Misconfigured as error:
            yield Error(str(error), id="agentspaces.E001")
    for name in ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile"):
        if name in url.options and not Path(url.options[name]).exists():
            message = f"AGENTSPACES['REDIS_URL'] has {name}={url.options[name]}, but there is no such file."
            yield Error(message, id="agentspaces.E001")
    for alias in _caches_sharing(url):
        message = (
            f"CACHES[{alias!r}] uses the fleet's Redis database, so cache.clear() would delete every task. "
            f"End its LOCATION or AGENTSPACES['REDIS_URL'] with another database number, such as /1."
        )
        yield Error(message, id="agentspaces.E004")

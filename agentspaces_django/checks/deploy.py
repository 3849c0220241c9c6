"""`manage.py check --deploy`: what the settings say about production. `server.py` asks Redis itself."""

import os
from collections.abc import Iterator
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings as django_settings
from django.core.checks import CheckMessage, Warning
from django.db import connections

from ..conf import Settings, settings
from ..exceptions import Misconfigured
from ..redis_url import RedisUrl, parse
from .redis_url import url_problems


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def project_names_a_broker() -> bool:
    """Otherwise `celery -A workers` uses the fleet's Redis."""
    names = "CELERY_BROKER_URL", "CELERY_BROKER_READ_URL"
    return any(getattr(django_settings, name, None) or os.environ.get(name) for name in names)


def _redis(url: RedisUrl) -> Iterator[CheckMessage]:
    if not all(_is_loopback(host) for host, _ in url.nodes):
        has_password = url.login.rstrip("@").partition(":")[2] or url.options.get("password")
        if not has_password and "ssl_certfile" not in url.options:
            yield Warning(
                f"Redis at {url} is used without a password. Whoever reaches it can delete or replay work.",
                hint="Make an ACL user for the fleet, and put it in AGENTSPACES['REDIS_URL'].",
                id="agentspaces.W101",
            )
        if not url.tls:
            yield Warning(
                f"Redis at {url} is used without TLS. Payloads are encrypted, but its password is not.",
                hint="Start AGENTSPACES['REDIS_URL'] with rediss.",
                id="agentspaces.W102",
            )
    if url.options.get("ssl_cert_reqs", "").lower() == "none":
        yield Warning(
            f"The certificate of Redis at {url} is not verified.",
            hint="In AGENTSPACES['REDIS_URL'], replace ssl_cert_reqs=none with ssl_ca_certs=/path/to/ca.pem.",
            id="agentspaces.W103",
        )
    if url.kind in ("sentinel", "cluster") and len(url.nodes) == 1:
        yield Warning(
            f"{url} names one address. While that is down, no new process can find the primary.",
            hint="List several in AGENTSPACES['REDIS_URL'], with commas between them.",
            id="agentspaces.W104",
        )
    if url.kind == "cluster" and not project_names_a_broker():
        yield Warning(
            "Celery cannot use a Redis Cluster as its broker, so `celery -A workers` will not start.",
            hint="Set CELERY_BROKER_URL to another Redis, or to RabbitMQ.",
            id="agentspaces.W105",
        )


def _project(conf: Settings) -> Iterator[CheckMessage]:
    from ..trust.secrets import database

    if connections[database()].vendor == "sqlite":
        yield Warning(
            "The fleet's keys, rules and outbox are in SQLite, which only one machine can use.",
            hint="Use PostgreSQL before you add a second machine.",
            id="agentspaces.W106",
        )
    for name, provider in conf.providers.items():
        parts = urlsplit(provider.base_url or "")
        if parts.scheme == "http" and not _is_loopback(parts.hostname or ""):
            yield Warning(
                f"Prompts and the API key go to provider {name!r} without TLS.",
                hint="Start its BASE_URL with https.",
                id="agentspaces.W107",
            )


def risks(**kwargs: Any) -> list[CheckMessage]:
    from .server import server_risks

    try:
        conf = settings()
    except Misconfigured:  # The ordinary check reports it.
        return []
    found = [*_redis(parse(conf.redis_url)), *_project(conf)]
    if all(each.id != "agentspaces.E001" for each in url_problems(conf.redis_url)):
        found += server_risks(conf)
    return found

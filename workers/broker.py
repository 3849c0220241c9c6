"""The fleet's Redis, as Celery's broker."""

from dataclasses import replace
from typing import Any

from django.conf import settings as django_settings

from agentspaces_django.checks.deploy import project_names_a_broker
from agentspaces_django.conf import settings
from agentspaces_django.exceptions import Misconfigured
from agentspaces_django.redis_url import parse


def _broker(redis_url: str) -> tuple[str, dict[str, Any]]:
    """Celery's broker_url, and the transport options that go with it."""
    url = parse(redis_url)
    if url.kind == "cluster":
        raise Misconfigured(
            "Celery cannot use a Redis Cluster as its broker. Set CELERY_BROKER_URL to another Redis, or to "
            "RabbitMQ. It carries only ordinary tasks and remote control."
        )
    if url.socket:
        return f"redis+socket://{url.login}{url.socket}?virtual_host={url.db}", {}
    # Unless it is told to, Celery verifies no certificate.
    tls = {"ssl_cert_reqs": "required", **url.tls_options} if url.tls else {}
    url = replace(url, options=url.options | tls)
    if url.kind == "server":
        return url.at(), {}
    sentinels = ";".join(url.at(node).replace(url.scheme, "sentinel", 1) for node in url.nodes)
    asking = {**url.sentinel_login, **tls, "ssl": url.tls, "socket_timeout": 1, "socket_connect_timeout": 1}
    return sentinels, {"master_name": url.service, "sentinel_kwargs": asking}


def broker_defaults() -> dict[str, Any]:
    """Celery's settings for it, unless the project names a broker."""
    if project_names_a_broker():
        return {}
    url, options = _broker(settings().redis_url)
    # Celery takes the project's dict in place of a default, and not on top of it.
    theirs = getattr(django_settings, "CELERY_BROKER_TRANSPORT_OPTIONS", {})
    theirs.update(options | theirs)
    return {"broker_url": url, "broker_transport_options": theirs}

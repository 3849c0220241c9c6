"""A private Redis and database, with Django set up on them."""

import os
import resource
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import django
from django.core.management import call_command

from agentspaces_django.testing import RedisServer
from agentspaces_django.testing.redis_server import find_server


def prepare() -> None:
    """Readies this process, and those that it will start, for being measured."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start-up would compile every module.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # Servers are stopped on the way out.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_000 if hard == resource.RLIM_INFINITY else min(10_000, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


@contextmanager
def project(settings: str = "benchmarks.project.settings") -> Iterator[tuple[Path, RedisServer]]:
    prepare()
    find_server(install=True)
    with tempfile.TemporaryDirectory() as directory, RedisServer(Path(directory)) as redis:
        os.environ.update(
            DJANGO_SETTINGS_MODULE=settings,
            BENCH_DIRECTORY=directory,
            REDIS_URL=redis.url,
        )
        django.setup()
        call_command("migrate", verbosity=0)
        from agentspaces_django import group

        try:
            yield Path(directory), redis
        finally:
            group.reset()

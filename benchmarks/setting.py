"""A private Redis and database, with Django set up on them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import django
from django.core.management import call_command

from agentspaces_django.testing import RedisServer
from agentspaces_django.testing.redis_server import find_server


@contextmanager
def project(settings: str = "benchmarks.project.settings") -> Iterator[tuple[Path, RedisServer]]:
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

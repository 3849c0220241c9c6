"""The servers that systems share, and the processes of each system."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from agentspaces_django.testing import RedisServer
from agentspaces_django.testing.processes import Child

from .. import peers
from ..fleet import web
from .setups import Setup


class Worker(Child):
    def is_ready(self) -> bool:
        return True  # Each measure waits for results before it starts its clock.

    def __exit__(self, *exception: object) -> None:
        self.kill()


class Session:
    """One setup, on empty stores."""

    def __init__(self, setup: Setup, directory: Path, env: dict[str, str]) -> None:
        self.setup, self.directory, self.env = setup, directory, env
        self.python = sys.executable if setup.system == "agentspaces" else str(peers.python())
        self._log = directory / f"{setup.system}.log"
        self._log.write_bytes(b"")
        with self._log.open("ab") as log:
            self._driver = subprocess.Popen(
                [self.python, "-m", "benchmarks.side.driver", setup.system],
                env=os.environ | env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def ask(self, *request: object) -> Any:
        """Calls a method of `driver.Driver`."""
        print(json.dumps(request), file=self._driver.stdin, flush=True)
        if not (answer := self._driver.stdout.readline()):
            raise RuntimeError(f"{self.setup} failed at {request[0]}:\n{self._log.read_text()[-4000:]}")
        return json.loads(answer)

    def worker(self, name: str = "first") -> Worker:
        command = [self.python, *self.setup.worker.split()]
        return Worker(command, self._log, self.env | {"BENCH_WORKER": name})

    def close(self) -> None:
        self._driver.kill()
        self._driver.communicate()


class Stage:
    def __init__(self, stack: ExitStack, directory: Path, redis: RedisServer) -> None:
        self._stack, self.directory, self.redis = stack, directory, redis
        self._free = list(range(1, 16))

    @cached_property
    def _postgres(self) -> Any:
        from tests.assets.postgres import postgres_server
        from tests.programs import find_postgres

        if not (programs := find_postgres()):
            sys.exit("Install PostgreSQL with pgvector, or micromamba, which then fetches both.")
        return self._stack.enter_context(postgres_server(programs))

    @cached_property
    def _provider(self) -> str:
        return f"{self._stack.enter_context(web.provider(self.directory)).url}/v1"

    @contextmanager
    def _database(self) -> Iterator[str]:
        server, name = self._postgres, f"bench_{secrets.token_hex(4)}"
        with server.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
            yield f"postgresql://postgres:{server.password}@127.0.0.1:{server.port}/{name}"
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def session(self, setup: Setup) -> Iterator[Session]:
        with ExitStack() as stack:
            number = self._free.pop(0)
            stack.callback(self._free.insert, 0, number)
            url = f"{self.redis.url.rpartition('/')[0]}/{number}"
            stack.callback(stack.enter_context(self.redis.client.from_url(url)).flushdb)
            env = {"REDIS_URL": url, "OPENAI_BASE_URL": self._provider, "OPENAI_API_KEY": "bench"}
            if setup.system != "agentspaces":
                # With no settings module, Celery skips the clean-up that it does for Django around each task.
                env |= {"DJANGO_SETTINGS_MODULE": "", "LANGSMITH_TRACING": "false"}
            if setup.system in ("dbos", "langgraph"):
                env["BENCH_POSTGRES"] = stack.enter_context(self._database())
            session = Session(setup, self.directory, env | setup.env)
            stack.callback(session.close)
            session.ask("open")
            yield session

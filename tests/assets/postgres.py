"""A private PostgreSQL with pgvector."""

import os
import secrets
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
from django.db import connections

from agentspaces_django.testing.processes import Child, free_port
from tests.programs import AS_ROOT

ALIAS = "vectors"

NOBODY = 65534
AS_USER = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if AS_ROOT else []


class Postgres(Child):
    def __init__(self, programs, directory):
        self.port, self.password = free_port(), secrets.token_hex(16)
        (directory / "password").write_text(self.password)
        if AS_ROOT:
            for path in (directory, directory / "password"):
                os.chown(path, NOBODY, NOBODY)
        data = ["-D", str(directory / "data")]
        access = ["-U", "postgres", "-A", "password", f"--pwfile={directory / 'password'}"]
        initdb = [*AS_USER, programs / "initdb", *data, *access, "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(initdb, check=True, cwd=directory, stdout=subprocess.DEVNULL)
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        super().__init__([*AS_USER, str(programs / "postgres"), *data, *options], directory / "log")

    def connect(self):
        address = {"host": "127.0.0.1", "port": self.port, "user": "postgres", "password": self.password}
        return psycopg.connect(**address, autocommit=True)

    def is_ready(self):
        try:
            with self.connect():
                return True
        except psycopg.OperationalError:
            return False

    def stop(self, timeout=30):
        self.process.send_signal(signal.SIGINT)  # SIGTERM would wait for every client to leave.
        super().stop(timeout)

    def create(self):
        """The settings of a new database."""
        name = f"test_{secrets.token_hex(4)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        address = {"HOST": "127.0.0.1", "PORT": self.port, "USER": "postgres", "PASSWORD": self.password}
        return {"ENGINE": "django.db.backends.postgresql", "NAME": name, **address}

    @contextmanager
    def database(self):
        """A new database, which Django knows as ALIAS."""
        connections.settings[ALIAS] = connections.configure_settings({"default": self.create()})["default"]
        try:
            yield ALIAS
        finally:
            connections[ALIAS].close()
            del connections[ALIAS], connections.settings[ALIAS]


@contextmanager
def postgres_server(programs):
    with tempfile.TemporaryDirectory() as directory, Postgres(programs, Path(directory)) as server:
        yield server

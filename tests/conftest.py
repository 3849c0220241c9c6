"""Every test gets a group of its own, on one real Redis and one database that child processes share."""

import json
import os
import secrets
from contextlib import ExitStack

import pytest
from django.conf import settings as django_settings
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db import connections

from agentspaces_django.agents import declarations
from agentspaces_django.agents.registry import registry
from agentspaces_django.runtime.worker import Worker
from agentspaces_django.testing import CeleryWorker, RedisServer, ScriptedModel
from agentspaces_django.testing.redis_server import find_server
from tests.assets.postgres import postgres_server
from tests.programs import NO_POSTGRES, find_postgres
from tests.project import settings as project
from tests.support import WebServer, until


def pytest_addoption(parser):
    said = "What the tests run on. Pooled is PostgreSQL through Django's connection pool."
    parser.addoption("--database", choices=["sqlite", "postgres", "pooled"], default="sqlite", help=said)


def pytest_sessionstart(session):
    find_server(install=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates, which xdist cannot carry."""
    report = yield
    report.sections = [(name, text.encode(errors="replace").decode()) for name, text in report.sections]
    return report


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def postgres():
    if not (programs := find_postgres()):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(NO_POSTGRES)
    with postgres_server(programs) as server:
        yield server


@pytest.fixture(scope="session")
def new_database(request, tmp_path_factory):
    """Makes an empty database of the kind that `--database` names, and gives its TEST_DATABASE."""
    kind = request.config.getoption("database")
    if kind == "sqlite":
        return lambda: str(tmp_path_factory.mktemp("database") / "db.sqlite3")
    server = request.getfixturevalue("postgres")
    options = {"pool": {"min_size": 1, "max_size": 20}} if kind == "pooled" else {}
    return lambda: json.dumps({**server.create(), "OPTIONS": options})


@pytest.fixture(scope="session", autouse=True)
def database(new_database, django_db_blocker):
    """It is never rolled back or flushed, as other threads and processes must see what a test commits."""
    said = os.environ["TEST_DATABASE"] = new_database()
    django_settings.DATABASES["default"].update(project.database(said))
    del connections["default"]  # Loading the models made one, for SQLite.
    with django_db_blocker.unblock():
        call_command("migrate", verbosity=0)
        yield


@pytest.fixture
def model(shared_model):
    shared_model.reset()
    return shared_model


@pytest.fixture(autouse=True)
def configure(settings, monkeypatch, shared_redis, model):
    """Changes AGENTSPACES, for this process and for those that the test starts afterwards."""
    current = {
        "REDIS_URL": shared_redis.url,
        "GROUP": f"test-{secrets.token_hex(4)}",
        "SPACES": ["work", "results"],
        "MODEL": "scripted",
        "PROVIDERS": {"default": {"BASE_URL": model.base_url}},
    }

    def configure(**changes):
        current.update(changes)
        settings.AGENTSPACES = dict(current)
        monkeypatch.setenv("TEST_AGENTSPACES", json.dumps(current))

    configure()
    return configure


@pytest.fixture
def own_redis(tmp_path, configure):
    """A Redis that the test may stop, fill or reconfigure."""
    with RedisServer(tmp_path / "redis", "appendonly yes", "appendfsync always") as server:
        configure(REDIS_URL=server.url)
        yield server


@pytest.fixture(autouse=True)
def declared():
    """Agents that a test declares are forgotten after it. The demo's run only in the site's processes."""
    for path in [path for path in declarations.declared if path.startswith("fleetadmin.")]:
        del declarations.declared[path]
    before = dict(declarations.declared)
    yield declarations.declared
    declarations.declared.clear()
    declarations.declared.update(before)
    registry.cache_clear()


@pytest.fixture
def run(declared, configure):
    """Runs the given agent classes, and no others, in this process, as a pool process would."""
    from agentspaces_django import fleet

    started = []

    def run(*classes):
        for path in [path for path, said in declared.items() if said.cls not in classes]:
            del declared[path]
        registry.cache_clear()
        assert registry().problems == []
        worker = Worker("in-process", "in-process")
        started.append(worker)
        worker.start()
        until(lambda: {card.name for card in fleet.agents()} >= set(registry().agents))
        return worker

    yield run
    for worker in started:
        worker.drain(0)
        worker.join()


@pytest.fixture
def children():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def celery(tmp_path, children, configure):
    """Starts a real `celery -A workers worker` with the agents of tests/project, or those named."""

    def celery(*arguments, agents=None, wait=True, env=None, **options):
        conf = {**django_settings.AGENTSPACES, "AGENTS": agents}
        env = {"TEST_AGENTSPACES": json.dumps(conf), **(env or {})}
        worker = CeleryWorker(tmp_path / f"{secrets.token_hex(4)}.log", *arguments, env=env, **options)
        children.callback(lambda: print(worker.output()))
        children.callback(worker.kill)
        worker.start()
        return worker.wait() if wait else worker

    return celery


@pytest.fixture
def web(tmp_path, children, configure):
    """Starts uvicorn on the test project."""

    def web(**env):
        server = WebServer(tmp_path / "web.log", env)
        children.callback(lambda: print(server.output()))
        children.callback(server.kill)
        return server.start().wait()

    return web


@pytest.fixture
def make_user():
    return lambda **fields: get_user_model().objects.create_user(f"user-{secrets.token_hex(4)}", **fields)


@pytest.fixture
def user(make_user):
    return make_user()

"""Connections to PostgreSQL. `make test-postgres` runs these."""

import json
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from django.db import connection

from agentspaces_django import fleet
from agentspaces_django.testing.processes import free_port
from tests.platforms.servers import COMMANDS, Server
from tests.support import until

pytestmark = pytest.mark.skipif("config.getoption('database') == 'sqlite'", reason="It needs --database.")

CALLS = 20


@pytest.fixture
def jobs(declared):
    """The test sends these agents' entries, and other processes run them."""
    from tests.platforms.project import agents

    return agents


@pytest.fixture
def gate(model):
    """The model answers once this is set."""
    gate = threading.Event()
    model.script = lambda _: gate.wait(90) and "Done"
    yield gate
    gate.set()


def pool_of(size):
    pool = {"min_size": 1, "max_size": size, "timeout": 15}
    said = json.loads(os.environ["TEST_DATABASE"]) | {"OPTIONS": {"pool": pool}}
    return {"DJANGO_SETTINGS_MODULE": "tests.platforms.project.settings", "TEST_DATABASE": json.dumps(said)}


def test_the_rules_query_leaves_a_pool_of_one_to_the_handlers(celery, jobs):
    celery(env=pool_of(1))
    assert fleet.call(jobs.Count(), 30, space="work") >= 0


@pytest.mark.parametrize("delegate", [False, True], ids=["on a model", "on a task"])
def test_handlers_that_wait_leave_a_small_pool_to_others(celery, jobs, model, gate, delegate):
    celery(env=pool_of(4))
    tasks = [fleet.submit(jobs.Errand(delegate=delegate), space="work") for _ in range(CALLS)]
    until(lambda: len(model.requests) == CALLS, 40)

    assert fleet.call(jobs.Count(), 30, space="work") >= 0
    gate.set()
    assert [task.result(30) for task in tasks] == ["Done"] * CALLS


def test_views_that_close_their_connection_take_no_other_to_wait(celery, model, gate, children, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", *COMMANDS["gunicorn"].format(port=port).split()]
    web = Server(command, tmp_path / "web.log", pool_of(4), port).started_in(children)
    celery(env=pool_of(4))
    web.wait()

    def get(path):
        return httpx2.get(f"http://{web.host}/{path}/", trust_env=False, timeout=60)

    with ThreadPoolExecutor(CALLS) as threads:
        answers = threads.map(get, ["wait/model", "wait/task"] * (CALLS // 2))
        try:
            until(lambda: len(model.requests) == CALLS, 40)
            assert get("count").status_code == 200
        finally:
            gate.set()
        assert [each.text for each in answers] == ["Done"] * CALLS


def backend():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


def test_a_forked_process_gets_its_own_connection_and_leaves_its_parents_open():
    fleet.agents()
    parents = backend()

    def child():
        assert backend() != parents
        connection.close()

    forked = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    forked.start()
    forked.join(30)
    assert (forked.exitcode, backend()) == (0, parents)

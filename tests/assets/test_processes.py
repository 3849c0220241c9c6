import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings

from agentspaces_django import fleet
from tests.support import until

pytestmark = pytest.mark.slow

PROJECT = {"DJANGO_SETTINGS_MODULE": "tests.assets.project.settings"}


def count(folder, pattern):
    return len(list(folder.glob(pattern)))


def test_50_identical_fetches_from_two_processes_reach_the_source_once(
    celery, children, tmp_path, shared_redis
):
    def call(how):
        command = [sys.executable, "-m", "tests.assets.project.caller", tmp_path, how]
        caller = children.enter_context(
            subprocess.Popen(command, env=os.environ | PROJECT, stdout=subprocess.PIPE)
        )
        children.callback(caller.kill)
        return caller

    def waiting():
        bells = shared_redis.client.keys(f"*{settings.AGENTSPACES['GROUP']}*:bell:end:*")
        return sum(map(shared_redis.client.scard, bells))

    celery(env=PROJECT), celery(env=PROJECT)
    callers = [call("loop"), call("threads")]
    until(lambda: count(tmp_path, "ready-*") == 2, 60)
    (tmp_path / "go").touch()
    until(lambda: waiting() >= 2)
    (tmp_path / "answer").touch()
    answers = [rows for each in callers for rows in json.loads(each.communicate(timeout=60)[0])]

    assert answers == [answers[0]] * 50
    assert count(tmp_path, "query-*") == 1


def test_a_query_outlives_the_worker_that_was_running_it(celery, tmp_path):
    first = celery(env=PROJECT)
    with ThreadPoolExecutor() as pool:
        fetched = pool.submit(fleet.fetch, "readings", folder=str(tmp_path), timeout=60)
        until(lambda: count(tmp_path, "query-*"))
        first.kill()
        (tmp_path / "answer").touch()
        celery(env=PROJECT)
        assert fetched.result() == fleet.fetch("readings", folder=str(tmp_path))
    assert count(tmp_path, "query-*") == 2


def test_a_worker_sees_the_documents_that_another_process_changes(celery, configure):
    configure(VECTOR_STORE={"ENABLED": True})
    celery(env=PROJECT)
    for text in ("Spring tides", "Neap tides"):
        fleet.documents.add([fleet.Document("tides", text)])
        assert [row["text"] for row in fleet.fetch("knowledge-base", query="tides")] == [text]
    fleet.documents.delete(["tides"])
    assert fleet.fetch("knowledge-base", query="tides") == []

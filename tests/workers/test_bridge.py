"""Pools, queues, shutdown and remote control."""

import json
import signal
import subprocess
import sys

import pytest

from agentspaces_django import fleet, status
from agentspaces_django.exceptions import TaskTimeout
from tests.project.agents import Hold, Number, notes
from tests.support import until
from tests.workers.test_fleet import progress


@pytest.fixture
def broker(own_redis):
    """Ordinary tasks and remote control are not kept apart by group."""


def control(*arguments):
    command = [sys.executable, "-m", "celery", "-A", "workers", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def send_ordinary(*paths):
    control("call", "tests.project.tasks.ordinary", "--args", json.dumps([str(path) for path in paths]))


@pytest.mark.parametrize("pool", ["prefork", "threads", "solo"])
def test_each_pool_runs_agents_beside_ordinary_tasks_and_drains_on_sigterm(broker, celery, tmp_path, pool):
    worker = celery(pool=pool)
    send_ordinary(tmp_path / "log")
    until(lambda: notes(tmp_path / "log") == ["started", "finished"])
    assert len(worker.pids()) == 1
    task = fleet.submit(Hold(gate=str(tmp_path / "gate")))
    progress(task)

    worker.process.terminate()
    until(lambda: status.processes()[0]["draining"])
    late = fleet.submit(Number(value=2))
    (tmp_path / "gate").touch()

    assert task.result(20)["attempt"] == 1
    assert worker.process.wait(20) == 0
    assert late.status() == "queued"
    assert status.processes() == []


def test_a_child_busy_with_an_ordinary_task_stops_taking_at_shutdown(broker, celery, tmp_path):
    worker = celery()
    send_ordinary(tmp_path / "log", tmp_path / "gate")
    until(lambda: notes(tmp_path / "log") == ["started"])
    assert fleet.call(Number(value=2), timeout=20).value == 4

    worker.process.terminate()

    until(lambda: status.processes() == [])
    assert notes(tmp_path / "log") == ["started"]
    (tmp_path / "gate").touch()
    assert worker.process.wait(20) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT])
def test_work_that_outlasts_a_shutdown_moves_without_spending_an_attempt(configure, celery, tmp_path, number):
    configure(WORKER={"DRAIN_TIMEOUT": 0.3 if number == signal.SIGTERM else 60})
    leaving = celery()
    task = fleet.submit(Hold(gate=str(tmp_path / "gate")))
    first = progress(task)
    staying = celery()

    leaving.process.send_signal(number)
    progress(task, first.cursor)
    (tmp_path / "gate").touch()

    assert task.result(20) == {"pid": staying.pids()[0], "attempt": 1}
    leaving.process.wait(20)


def test_a_recycled_process_finishes_its_takes_and_its_successor_takes_more(broker, celery, tmp_path):
    worker = celery("--max-tasks-per-child", "1")
    [before] = worker.pids()

    send_ordinary(tmp_path / "log")

    until(lambda: worker.pids() not in ([], [before]))
    assert fleet.call(Number(value=2), timeout=20).pid != before


def test_inspect_fleet_lists_the_workers_own_processes(broker, celery):
    other, worker = celery(wait=False), celery(processes=2, agents=["squarer"])
    other.wait()
    asked = ("inspect", "fleet", "--json", "--timeout", "10", "--destination", worker.node)

    reply = json.loads(control(*asked))[worker.node]["processes"]

    assert sorted(each["pid"] for each in reply) == sorted(worker.pids())
    assert [each["agents"] for each in reply] == [["local/squarer"]] * 2


def test_only_workers_of_the_fleets_queue_run_agents(celery):
    outsider = celery("-Q", "celery", "-l", "info", wait=False)
    until(lambda: "ready." in outsider.output())
    with pytest.raises(TaskTimeout, match="No live agent takes Number"):
        fleet.call(Number(value=2), timeout=0.5)

    insider = celery("-Q", "celery,agentspaces")

    assert [each["node"] for each in status.processes()] == [insider.node]


def test_another_pool_is_refused(celery):
    worker = celery(
        pool="custom", wait=False, env={"CELERY_CUSTOM_WORKER_POOL": "celery.concurrency.base:BasePool"}
    )

    assert worker.process.wait(30) != 0
    assert "Use --pool prefork, threads or solo" in worker.output()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": {"TEST_SECRET_KEY": "another"}}, "SECRET_KEY does not unlock"),
        ({"agents": ["squarre"]}, "Did you mean 'squarer'?"),
    ],
)
def test_a_worker_that_could_not_work_refuses_to_start(celery, options, message):
    worker = celery(wait=False, **options)

    assert worker.process.wait(30) != 0
    assert message in worker.output()


def test_a_worker_started_before_redis_joins_when_it_answers(own_redis, celery):
    own_redis.stop()
    worker = celery(wait=False)
    until(lambda: "The fleet starts when it answers" in worker.output())

    own_redis.start().wait()

    assert fleet.call(Number(value=2), timeout=30).value == 4

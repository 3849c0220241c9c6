"""The main job, in real `celery` processes."""

import asyncio
import json
import os
import signal
import time

import pytest
from django.db import transaction

from agentspaces_django import fleet
from agentspaces_django.testing import Call, Say
from tests.project.agents import Answer, Busy, Hang, Hold, Loop, Mark, Number, Question, Top, notes
from tests.support import text_of, until


def progress(task, after=None):
    return next(event for event in task.events(after, timeout=30) if event.type == "progress")


def test_2000_concurrent_calls_each_get_their_own_result(celery):
    worker = celery(processes=2)

    async def calls():
        return await asyncio.gather(*(fleet.acall(Number(value=n), timeout=60) for n in range(2000)))

    squares = asyncio.run(calls())

    assert [(each.of, each.value) for each in squares] == [(n, n * n) for n in range(2000)]
    assert {each.pid for each in squares} == set(worker.pids())


def test_a_model_calls_an_agent_in_another_process(celery, model):
    asker, squarer = celery(agents=["asker"], wait=False), celery(agents=["squarer"])
    asker.wait()
    model.reply(Call("fleet_squarer", {"value": 12}), "It is 144.")

    task = fleet.submit(Question(text="What is 12 squared?"))

    assert task.result(30) == Answer(text="It is 144.")
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["fleet_squarer"]
    told = json.loads(model.requests[1]["messages"][-1]["content"])
    assert told == {"of": 12, "value": 144, "pid": squarer.pids()[0]}
    assert text_of(task.events()) == "It is 144."


@pytest.mark.slow
def test_a_handler_looping_on_the_model_for_8_s_under_a_2_s_lease_runs_once(celery, model, tmp_path):
    celery(processes=2)
    model.script = lambda request: Say("On it.", delay=0.2)

    calls = fleet.call(Loop(log=str(tmp_path / "log"), seconds=8), timeout=30)

    assert notes(tmp_path / "log") == ["started"]
    assert calls == len(model.requests) > 10


def test_a_hung_handler_loses_its_task_and_cannot_complete_it(celery, tmp_path):
    celery()
    task = fleet.submit(Hang(log=str(tmp_path / "log"), gate=str(tmp_path / "gate")))
    assert task.result(20) == "attempt 2"

    (tmp_path / "gate").touch()
    until(lambda: notes(tmp_path / "log") == ["refused"])

    fleet.call(Number(value=1), timeout=20)  # Anything that the first attempt sent has arrived by now.
    assert task.result() == "attempt 2"
    assert [event.type for event in task.events()] == ["started", "restarted", "started", "result"]


@pytest.mark.parametrize("victim", ["the whole worker", "one pool process"])
def test_after_kill_9_the_task_restarts_elsewhere_within_3_s(celery, tmp_path, victim):
    workers = [celery(wait=False), celery(wait=False)]
    by_pid = {worker.wait().pids()[0]: worker for worker in workers}
    task = fleet.submit(Hold(gate=str(tmp_path / "gate")))
    first = progress(task)

    killed_at = time.time()
    if victim == "the whole worker":
        by_pid[first.data["pid"]].kill()
    else:
        os.kill(first.data["pid"], signal.SIGKILL)
    second = progress(task, first.cursor)
    (tmp_path / "gate").touch()

    assert second.data["at"] - killed_at < 3
    assert second.data["pid"] != first.data["pid"]
    assert task.result(20) == {"pid": second.data["pid"], "attempt": 2}
    assert text_of(task.events()) == f"from {second.data['pid']}, done"


@pytest.mark.slow
def test_a_process_that_holds_the_gil_for_10_s_keeps_its_work(celery):
    celery(processes=2)

    assert fleet.call(Busy(seconds=10), timeout=40) == 1


def test_three_nested_agents_finish_with_concurrency_1(celery):
    celery()

    tasks = fleet.submit_many([Top(n=n % 2) for n in range(10)])

    once = "top(middle(bottom()))"
    assert fleet.gather(tasks, timeout=30) == [once, f"top(middle(bottom({once})))"] * 5


def test_a_rolled_back_submit_never_runs(celery, tmp_path):
    celery()
    log = str(tmp_path / "log")

    with pytest.raises(ZeroDivisionError), transaction.atomic():
        fleet.submit(Mark(log=log, text="rolled back"))
        raise ZeroDivisionError
    with transaction.atomic():
        committed = fleet.submit(Mark(log=log, text="committed"))
    committed.result(20)

    assert notes(log) == ["committed"]


def test_workers_and_waiters_carry_on_after_redis_restarts(own_redis, celery, tmp_path):
    celery()
    held = fleet.submit(Hold(gate=str(tmp_path / "gate")))
    events = held.events(timeout=60)
    seen = [next(events), next(events)]

    own_redis.kill()
    (tmp_path / "gate").touch()
    own_redis.start().wait()
    seen += events

    assert held.result(20)["attempt"] == 1
    assert text_of(seen) == f"from {held.result()['pid']}, done"
    assert fleet.call(Number(value=3), timeout=20).value == 9


def test_workers_rejoin_a_redis_that_lost_everything(own_redis, celery):
    worker = celery()

    own_redis.client.flushall()

    until(worker.is_ready)
    assert fleet.call(Number(value=3), timeout=20).value == 9

"""Real `celery` processes that are killed, stopped or frozen in the middle of their work."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from websockets.sync.client import connect

from agentspaces_django import fleet, status
from agentspaces_django.exceptions import TaskFailed
from agentspaces_django.testing import Call, CeleryWorker, Say
from agentspaces_django.trust import tokens
from tests.project.agents import Delegation, Doze, Errand, Nap, Number, Poison, Research, notes
from tests.support import text_of, until
from tests.web.sockets import frame, rest
from tests.workers.test_fleet import progress

ANSWER = "Five pages, é 日本語, and one answer."


@pytest.fixture
def files(tmp_path):
    return {"log": str(tmp_path / "log"), "gate": str(tmp_path / "gate")}


def test_killed_in_model_call_4_of_6_a_task_pays_for_7(celery, web, model, user, files):
    def script(request):
        page = sum(each["role"] == "tool" for each in request["messages"]) + 1
        if len(model.requests) == 4:
            return Say("doomed " * 2000, token_delay=0.05)
        return Say(f"On to page {page}.", [Call("look_up", {"page": page})]) if page < 6 else ANSWER

    model.script = script
    workers = [celery(agents=["researcher"], wait=False) for _ in range(2)]
    host = web().host
    by_pid = {worker.wait().pids()[0]: worker for worker in workers}
    task = fleet.submit(Research(log=files["log"]), owner=user)
    url, headers = (
        f"ws://{host}/agentspaces/ws/tasks/{task.id}/",
        {"Authorization": f"Bearer {tokens.issue(user)}"},
    )

    with connect(url, additional_headers=headers, proxy=None) as socket:
        frames = []
        while "doomed" not in text_of(frames):
            frames.append(frame(socket))
        by_pid[progress(task).data["pid"]].kill()
        later, code = rest(socket)

    assert (text_of(frames + later), later[-1]["data"], code) == (ANSWER, ANSWER, 1000)
    assert len(model.requests) == 7 and model.requests[3] == model.requests[4]
    assert notes(files["log"]) == list("12345")
    ended = [each["data"] for each in later if each["type"] == "tool" and each["data"]["status"] == "done"]
    assert [each["replayed"] for each in ended] == [True, True, True, False, False]


def delegate(model, files):
    """Two parents, once their children run: one called a fleet tool, and one `fleet.acall`."""
    model.reply(Call("fleet_runner", files), "Done")
    parents = fleet.submit_many([Delegation(errand=Errand(**files), by_model=each) for each in (True, False)])
    until(lambda: len(notes(files["log"])) == 2)
    return parents


def wait_for_runs(parents, number):
    for parent in parents:
        cursor = None
        for _ in range(number):
            cursor = progress(parent, cursor).cursor


@pytest.mark.slow
def test_parents_rejoin_their_children_after_a_drain_and_a_kill(configure, celery, model, files):
    configure(WORKER={"DRAIN_TIMEOUT": 0.2})
    runner, leaving = celery(agents=["runner"], wait=False), celery(agents=["delegator"])
    runner.wait()
    parents = delegate(model, files)
    staying = celery(agents=["delegator"])

    leaving.process.terminate()
    wait_for_runs(parents, 2)
    os.kill(staying.pids()[0], signal.SIGKILL)
    wait_for_runs(parents, 3)
    Path(files["gate"]).touch()

    assert fleet.gather(parents, 20) == ["delivered"] * 2
    assert (len(notes(files["log"])), len(model.requests)) == (2, 2)


@pytest.mark.slow
def test_parents_rejoin_children_whose_agent_is_not_live(celery, model, files):
    runner, delegator = celery(agents=["runner"], wait=False), celery(agents=["delegator"])
    runner.wait()
    parents = delegate(model, files)
    [pid] = delegator.pids()

    # Frozen, the parents cannot hear that their children have finished.
    os.kill(pid, signal.SIGSTOP)
    Path(files["gate"]).touch()
    runner.stop()
    assert "runner" not in str(status.processes())
    os.kill(pid, signal.SIGKILL)

    assert fleet.gather(parents, 30) == ["delivered"] * 2
    assert (len(notes(files["log"])), len(model.requests)) == (2, 2)


def test_a_frozen_worker_that_wakes_after_its_replacement_changes_nothing(celery, files, shared_redis):
    workers = [celery(agents=["dozer"], wait=False) for _ in range(2)]
    pids = {worker.wait().pids()[0] for worker in workers}
    task = fleet.submit(Doze(**files))
    until(lambda: notes(files["log"]) == ["frozen", "stepped"])
    [frozen] = [pid for pid in pids if psutil.Process(pid).status() == psutil.STATUS_STOPPED]
    [successor], [key] = pids - {frozen}, shared_redis.client.keys(f"*:j:{task.id}")
    journal = shared_redis.client.hgetall(key)

    os.kill(frozen, signal.SIGCONT)

    until(lambda: len(notes(files["log"])) == 3)
    assert notes(files["log"])[2] == "refused"
    assert (shared_redis.client.hgetall(key), task.status()) == (journal, "running")
    Path(files["gate"]).touch()
    assert task.result(20) == successor
    assert [event.data for event in task.events() if event.type == "token"] == [f"from {successor}"]


@pytest.mark.slow
def test_a_worker_survives_a_poison_task_that_waits_when_it_starts(children, tmp_path, files):
    Path(files["gate"]).touch()
    poison, worker = (
        fleet.submit(Poison(gate=files["gate"])),
        CeleryWorker(tmp_path / "worker.log", "--loglevel=INFO"),
    )
    # Mingling gives the task a second in which to strike before Celery checks its pool.
    worker._command.remove("--without-mingle")
    children.callback(worker.start().kill)

    with pytest.raises(TaskFailed, match="the process that held it died"):
        poison.result(30)
    until(lambda: " ready." in worker.output(), timeout=30)
    assert fleet.call(Number(value=3), timeout=30).value == 9


@pytest.mark.slow
def test_a_task_that_kills_its_process_is_the_only_dead_letter(celery, files):
    celery(agents=["poisoned", "napper"])
    poison = fleet.submit(Poison(gate=files["gate"]))
    bystanders = fleet.submit_many([Nap(**files, seconds=seconds) for seconds in (0.3, 3)])
    until(lambda: len(notes(files["log"])) == 2 and poison.status() == "running")

    Path(files["gate"]).touch()

    with pytest.raises(TaskFailed, match="the process that held it died"):
        poison.result(60)
    assert fleet.gather(bystanders, 30) == ["rested"] * 2
    assert [each["task"] for each in status.dead_letters()] == [poison.id]

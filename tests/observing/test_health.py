import json
import signal
import threading
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection, transaction
from django.test import Client
from pydantic import BaseModel

from agentspaces_django import agent, fleet, notify, reduce, take
from agentspaces_django.observing import health
from tests.project.agents import Number
from tests.support import until

URL = "/agentspaces/api/health/"


class Job(BaseModel):
    size: int = 1


class Tally(BaseModel):
    total: int


@pytest.fixture(autouse=True)
def impatient(configure):
    configure(HEALTH={"MAX_WAIT": "10ms", "MAX_OUTBOX": "10ms", "MAX_BACKLOG": "10ms"})


def found():
    return sorted((each.level.label, each.check) for each in health.check().problems)


def command(*arguments):
    out = StringIO()
    try:
        call_command("fleet", "health", *arguments, stdout=out)
    except SystemExit as exit:
        return exit.code, out.getvalue()
    return 0, out.getvalue()


def doer(name="doer", gate=None, **options):
    @take(**options)
    def do(self, job: Job) -> None:
        assert gate is None or gate.wait(30)

    return agent(name=name)(type(name, (), {"do": do}))


def stop(worker):
    worker.drain(0)
    worker.join()


def test_entries_that_no_one_is_meant_to_take_are_no_problem(run):
    @agent
    class Adder:
        @reduce(key="size")
        def add(self, state: Tally | None, job: Job) -> Tally:
            return Tally(total=job.size)

    run(Adder)
    fleet.space("results").write(Job())
    fleet.space("results").write(Job(), lease="1h")
    fleet.call(Job(), timeout=20)
    orphan = fleet.submit(Job(), space="results")  # Once this is overdue, so are those before it.

    [problem] = until(lambda: health.check().problems)
    assert (problem.check, problem.subject) == ("untaken", orphan.id)
    orphan.cancel()
    assert command() == (0, "ok\n")


@pytest.mark.parametrize("options", [{}, {"where": "size > 0"}])
def test_work_for_an_agent_that_is_down_fails_until_it_is_back(run, options):
    stop(run(cls := doer(**options)))
    assert command()[0] == 1
    task = fleet.submit(Job())

    until(lambda: found() == [("degraded", "workers"), ("failing", "untaken")])
    code, printed = command()
    assert code == 2
    assert "local/doer.do: no worker runs it" in printed

    run(cls)
    task.result(20)
    assert json.loads(command("--json")[1]) == {"status": "ok", "problems": []}


def test_a_task_that_no_filter_accepts_is_noticed(run):
    run(doer(where="size > 10"))
    task = fleet.submit(Job(size=1))
    until(lambda: [each.subject for each in health.check().problems] == [task.id])


def test_events_that_wait_for_a_reaction_which_is_down_are_noticed(run):
    @agent
    class Watcher:
        @notify
        def see(self, job: Job) -> None:
            pass

    stop(run(Watcher))
    fleet.space("work").write(Job())
    until(lambda: ("failing", "untaken") in found(), 5)


def test_a_backlog_that_someone_works_on_only_degrades(run):
    gate = threading.Event()
    stop(run(doer("gone")))
    run(doer(gate=gate, concurrency=1))
    tasks = fleet.submit_many([Job(), Job()])

    until(lambda: found() == [("degraded", "backlog")])
    assert Client().get(URL).status_code == 200
    gate.set()
    fleet.gather(tasks, 20)


@pytest.mark.slow
def test_a_worker_that_looks_alive_but_is_frozen_is_noticed(celery):
    worker = celery(agents=["squarer"])
    worker.signal(signal.SIGSTOP)
    task = fleet.submit(Number(value=2))
    until(lambda: ("failing", "untaken") in found())

    worker.signal(signal.SIGCONT)
    task.result(30)
    until(lambda: found() == [])


def test_a_pause_only_degrades(run):
    call_command("fleet", "pause", "--space", "work", stdout=StringIO())
    run(doer())
    fleet.submit(Job())
    until(lambda: found() == [("degraded", "paused")])


def test_an_outage_shows_with_the_outbox_that_it_strands_and_only_to_those_who_may_see(
    own_redis, monitor, stranger
):
    doer()
    own_redis.stop()
    with transaction.atomic():
        fleet.submit(Job())

    told = monitor.get(URL)
    assert told.status_code == 503
    assert [each["check"] for each in told.json()["problems"]] == ["redis", "outbox"]
    for client in (Client(), stranger):
        answer = client.get(URL)
        assert (answer.status_code, answer.json()) == (503, {"status": "failing"})


def test_a_database_that_fails_still_gets_an_answer(monitor):
    def refuse(*arguments):
        raise OperationalError("the server has gone")

    with connection.execute_wrapper(refuse):
        answer = monitor.get(URL)
        assert found() == [("failing", "database")]
    assert (answer.status_code, answer.json()) == (503, {"status": "failing"})

import threading

import pytest
from django.db import OperationalError, connection
from django.db.backends.utils import CursorWrapper
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import NotPermitted
from agentspaces_django.models import Grant, Pause, SpaceRule
from agentspaces_django.space.verdicts import TAKE, WRITE
from tests.support import until
from tests.trust.parts import Job, admit, grant, may, only_local, store, why_waiting


class Receipt(BaseModel):
    n: int


@pytest.mark.parametrize(
    ("admission", "expected"),
    [
        ("group", [True, True, True]),
        ("allowlist", [False, True, True]),
        ("credential", [False, False, True]),
        ("authorizer", [False, False, False]),  # AUTHORIZER names none.
    ],
)
def test_admission_decides_which_grants_count(admission, expected):
    admit(admission)
    grant("local/standing", TAKE)
    grant("local/leased", TAKE, seconds=60)

    assert [may(f"local/{name}") for name in ("other", "standing", "leased")] == expected
    assert may("local/other", scope="results")
    assert not may("stranger/other", scope="results")


def test_a_grant_covers_only_its_subject_operation_and_scope(visitor, configure):
    other = visitor().name
    admit("allowlist"), admit("allowlist", "results")
    grant("local/clerk", TAKE)
    grant(other, WRITE, "*")

    assert may("local/clerk") and may(other, WRITE) and may(f"{other}/any", WRITE, "results")
    assert not any([may("local"), may("local/clerk2"), may(f"{other}/clerk"), may("local/clerk", WRITE)])
    assert not may("local/clerk", scope="results")
    configure(GROUP=f"group-of-{other}")
    admit("allowlist")
    assert not may("local/clerk")


def test_another_peer_always_needs_a_grant_to_serve_models(visitor):
    other = visitor().name
    grant(other, "model-serve", "small")

    assert may("local", "model-serve", "large") and may(other, "model-serve", "small")
    assert not may(other, "model-serve", "large")


def test_removing_the_last_grant_closes_the_space():
    write, _ = only_local()
    fleet.submit(Job(n=1), space="work")
    Grant.objects.filter(group=write.group).delete()

    with pytest.raises(NotPermitted, match="local has no current space-write grant"):
        fleet.submit(Job(n=2), space="work")
    with pytest.raises(NotPermitted, match="space-take"):
        fleet.space("work").take(Job)
    assert fleet.space("work").read_all(Job) == []


@pytest.mark.parametrize("database_is_up", [True, False])
def test_a_grant_expires_by_itself(database_is_up, monkeypatch, caplog):
    def fail(*args):
        raise OperationalError("down")

    admit("credential")
    grant("local", WRITE, seconds=60)
    grant("local", TAKE, seconds=0.8)
    assert may("local")
    with monkeypatch.context() as patch:
        if not database_is_up:
            patch.setattr(CursorWrapper, "_execute", fail)
        until(lambda: not may("local"), 5)
        assert fleet.submit(Job(n=1), space="work").status() == "queued"
    assert ("keeps its last keys and rules" in caplog.text) is not database_is_up


def test_a_dropped_connection_does_not_freeze_the_rules():
    assert may("local")
    admit("allowlist")
    connection.connection.close()

    assert not may("local")


def test_an_agent_that_loses_its_grant_gives_back_what_it_holds(run):
    gate = threading.Event()

    @agent
    class Clerk:
        @take(attempts=1)
        def file(self, job: Job) -> int:
            gate.wait(20)
            return current_take().attempt

    _, taking = only_local()
    run(Clerk)
    task = fleet.submit(Job(n=1))
    until(lambda: task.status() == "running")
    taking.delete()
    until(lambda: task.status() == "queued")
    gate.set()

    assert "local/clerk has no current space-take grant" in why_waiting(task)
    grant("local/clerk", TAKE)
    assert task.result(10) == 1


def test_a_raw_take_that_loses_its_grant_cannot_complete():
    _, taking = only_local()
    task = fleet.submit(Job(n=1), space="work")
    held = fleet.space("work").take(Job)
    taking.delete()

    with pytest.raises(NotPermitted):
        held.complete(1)
    assert task.status() == "queued"


@pytest.mark.parametrize("raw", [False, True])
def test_one_that_may_take_but_not_write_still_answers_its_caller(raw, run, visitor):
    @agent
    class Clerk:
        @take
        def file(self, job: Job) -> Receipt:
            return Receipt(n=job.n)

    other = visitor()
    admit("allowlist"), grant(other.name, WRITE), grant("local", TAKE)
    task = other.submit(3)
    if raw:
        fleet.space("work").take(Job).complete(Receipt(n=3))
    else:
        run(Clerk)

    assert task.result(10) == Receipt(n=3)
    SpaceRule.objects.filter(group=store().keyring.group).delete()
    until(lambda: may("local", WRITE))
    assert fleet.space("work").read_all(Receipt) == []


@pytest.mark.parametrize("fields", [{}, {"agent": "local/clerk"}, {"space": "work"}])
def test_a_pause_lets_held_work_finish_and_takes_no_more(fields, run):
    gate = threading.Event()

    @agent
    class Clerk:
        @take
        def file(self, job: Job) -> int:
            gate.wait(20)
            return job.n

    Pause.objects.create(agent="local/other"), Pause.objects.create(agent="local/clerk", space="results")
    run(Clerk)
    held = fleet.submit(Job(n=1))
    until(lambda: held.status() == "running")
    pause = Pause.objects.create(**fields)
    until(lambda: store().keyring.trust.rules.pauses("local/clerk", "work"))
    later = fleet.submit(Job(n=2))
    gate.set()

    assert held.result(10) == 1
    assert "local/clerk is paused" in why_waiting(later)
    pause.delete()
    assert later.result(10) == 2


def test_a_pause_of_a_space_holds_raw_takes():
    fleet.submit(Job(n=1), space="work")
    pause = Pause.objects.create(space="work")
    assert fleet.space("work").take(Job) is None
    pause.delete()
    assert fleet.space("work").take(Job).entry.n == 1


def test_in_a_worker_only_the_watcher_reads_the_rules(run, monkeypatch):
    @agent
    class Clerk:
        @take
        def file(self, job: Job) -> int:
            store().keyring.expire()
            return job.n and fleet.call(Job(n=job.n - 1)) + 1

    def execute(self, sql, *args):
        if "outbox" not in sql and "conversation" not in sql:
            askers.append(threading.current_thread().name)
        return real(self, sql, *args)

    askers, real = [], CursorWrapper._execute
    only_local()
    run(Clerk)
    monkeypatch.setattr(CursorWrapper, "_execute", execute)

    assert fleet.call(Job(n=5), 10) == 5
    until(lambda: askers)
    assert set(askers) == {"agentspaces-rules"}

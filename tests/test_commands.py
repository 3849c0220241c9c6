import io
import json
import os
import threading
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take
from agentspaces_django.exceptions import Fail, TaskLost
from agentspaces_django.models import Token
from agentspaces_django.trust import tokens
from tests.support import until


class Chore(BaseModel):
    pass


def command(*arguments):
    output = io.StringIO()
    call_command("fleet", *arguments, stdout=output)
    return output.getvalue()


def status():
    return json.loads(command("status", "--json"))


def test_the_status_of_an_empty_fleet_says_how_to_start_it_and_hides_the_password(shared_redis):
    shown = command("status")

    assert "celery -A workers worker" in shown
    assert str(shared_redis.port) in shown
    assert shared_redis.client.get_connection_kwargs()["password"] not in shown + command("status", "--json")


def test_status_shows_processes_backlogs_and_dead_letters(run):
    @agent(name="掃除")
    class Sweeper:
        @take
        def sweep(self, chore: Chore):
            raise Fail("No broom")

    worker = run(Sweeper)
    fleet.gather([fleet.submit(Chore())], 20, return_exceptions=True)
    found = status()
    assert [(each["pid"], each["agents"]) for each in found["processes"]] == [(os.getpid(), ["local/掃除"])]
    assert (found["handlers"][0]["state"], found["dead_letters"]) == ("live", 1)

    worker.drain(0)
    until(lambda: not status()["processes"])
    fleet.submit_many([Chore()] * 3)
    rows = [line.split() for line in command("status").splitlines()]
    assert ["local/掃除", "sweep", "work", "Chore", "down", "0", "3"] in rows


@pytest.mark.parametrize("arguments", [["status"], ["dead"], ["purge", "--no-input"]])
def test_redis_being_down_is_a_plain_error(own_redis, arguments):
    own_redis.kill()
    with pytest.raises(CommandError, match=str(own_redis.port)):
        command(*arguments)


@pytest.fixture
def failing(run):
    """Makes dead letters, which succeed when they run again. `steps` counts the step that each began with."""
    mended, steps = threading.Event(), []

    def prepare():
        steps.append(1)

    @agent
    class Sweeper:
        @take
        def sweep(self, chore: Chore):
            fleet.step(prepare)
            if not mended.is_set():
                raise Fail("No\nbroom \x1b[31m掃")
            return "Swept"

    def failing(count, **options):
        tasks = fleet.submit_many([Chore()] * count, **options)
        fleet.gather(tasks, 30, return_exceptions=True)
        mended.set()
        return tasks

    run(Sweeper)
    failing.steps = steps
    return failing


def test_dead_lists_each_dead_letter_on_one_printable_line(failing):
    assert command("dead") == "There are no dead letters.\n"
    [task] = failing(1)

    assert [line.split() for line in command("dead").strip().splitlines()] == [
        ["TASK", "TYPE", "AGENT", "ATTEMPT", "REASON"],
        [task.id, "Chore", "local/sweeper", "1", "No", "broom", "[31m掃"],
    ]


@pytest.mark.parametrize(("options", "steps"), [([], 2), (["--fresh"], 3)])
def test_retry_runs_only_the_named_tasks(failing, options, steps):
    named, other = failing(2)

    assert command("retry", named.id, f" {named.id.upper()}", *options) == "Retried 1 task.\n"

    assert (named.result(20), other.status(), len(failing.steps)) == ("Swept", "failed", steps)


def test_retry_all_runs_more_than_one_batch(failing):
    tasks = failing(300)

    assert command("retry", "--all") == "Retried 300 tasks.\n"

    assert (set(fleet.gather(tasks, 30)), len(failing.steps)) == ({"Swept"}, 300)
    assert command("retry", "--all") == "Retried 0 tasks.\n"


def test_retry_names_a_task_that_is_past_its_lease(failing):
    [task] = failing(1, lease=2)
    later = fleet.submit(Chore(), space="results", lease=2)
    until(lambda: later.status() == "expired")

    with pytest.raises(CommandError, match=f"Past the lease.*{task.id}"):
        command("retry", "--all")


def test_retry_refuses_bad_input_and_retries_nothing(failing):
    [task] = failing(1)
    done = fleet.submit(Chore())
    done.result(20)

    for arguments, error in [
        ([], "Name the tasks"),
        ([task.id, "--all"], "Name the tasks"),
        ([task.id, "nonsense"], "not a task id"),
        ([task.id, "0" * 32], "There is no task"),
        ([task.id, done.id], "is done, and not a dead letter"),
    ]:
        with pytest.raises(CommandError, match=error):
            command("retry", *arguments)
    assert task.status() == "failed"


def test_token_prints_only_the_token(user):
    [token] = command("token", user.username, "--name", "ノート", "--expires", "30d").splitlines()

    assert tokens.bearer(token) == user
    row = Token.objects.get(user=user)
    assert row.name == "ノート"
    assert timedelta(days=29) < row.expires - timezone.now() <= timedelta(days=30)


def test_token_refuses_bad_input_and_stores_nothing(user, make_user):
    count = Token.objects.count()
    for arguments, error in [
        (["nobody"], "no user 'nobody'"),
        ([make_user(is_active=False).username], "not active"),
        ([user.username, "--expires", "soon"], "not a duration"),
        ([user.username, "--expires", "0s"], "out of range"),
        ([user.username, "--name", "x" * 101], "at most 100"),
    ]:
        with pytest.raises(CommandError, match=error):
            command("token", *arguments)
    assert Token.objects.count() == count


@pytest.mark.parametrize("typed", ["yes\n", ""])
def test_purge_deletes_nothing_unless_the_group_is_named(monkeypatch, typed):
    task = fleet.submit(Chore(), space="work")
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))

    with pytest.raises(CommandError, match="Nothing was deleted"):
        command("purge")
    assert task.status() == "queued"


def test_purge_deletes_its_own_group_and_no_other(configure, settings, monkeypatch, shared_redis):
    name = settings.AGENTSPACES["GROUP"]
    configure(GROUP=f"{name}-too")
    kept = fleet.submit(Chore(), space="work")
    configure(GROUP=name)
    purged = fleet.submit_many([Chore()] * 1500, space="work")
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{name}\n"))

    assert "Deleted" in command("purge")
    assert [key for key in shared_redis.client.keys(f"*{name}*") if b"-too" not in key] == []
    with pytest.raises(TaskLost):
        purged[0].status()
    configure(GROUP=f"{name}-too")
    assert kept.status() == "queued"

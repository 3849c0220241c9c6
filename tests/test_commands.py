import io
import json
import os
import secrets
import subprocess
import sys
import threading
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take
from agentspaces_django.exceptions import Fail, TaskLost, Undecided
from agentspaces_django.models import AllowlistEntry, Grant, Pause, Peer, Secret, SpaceRule, Token
from agentspaces_django.operating import effects
from agentspaces_django.runtime.worker import Worker
from agentspaces_django.trust import tokens
from tests.admin.test_access import new_peer, public_key, rows, submitting_is_refused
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
    assert [
        "local/掃除",
        "sweep",
        "take",
        "work",
        "Chore",
        "down",
        "0",
        "3",
        "no",
        "worker",
        "runs",
        "it",
    ] in rows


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


def test_text_from_other_processes_cannot_steer_the_terminal(sweeper, children):
    worker = Worker("odd\x1b[2J\nforged\u202e", "odd")
    worker.start()
    children.callback(lambda: (worker.drain(0), worker.join()))
    shown = until(lambda: "forged" in (shown := command("status")) and shown)

    assert shown.replace("\n", "").isprintable()
    assert "\nforged" not in shown


def test_a_reason_from_the_authorizer_cannot_steer_the_terminal(monkeypatch):
    def answer(*question):
        raise Undecided("odd\x1b[2J")

    monkeypatch.setattr(effects, "answer", lambda *question: (False, "odd\x1b[2J"))
    assert "odd [2J" in command("may", "local", "space-take", "work")
    monkeypatch.setattr(effects, "answer", answer)
    with pytest.raises(CommandError, match=r"odd \[2J"):
        command("may", "local", "space-take", "work")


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


def say(line):
    return command(*line.split())


@pytest.fixture
def sweeper(run):
    @agent
    class Sweeper:
        @take(result_space=None)
        def sweep(self, chore: Chore):
            return "Swept"

    return run(Sweeper)


def test_grants_open_a_closed_space_and_repeating_them_changes_nothing(sweeper):
    assert "no effect now, as space 'work' admits every" in say("grant sweeper space-take work")
    assert "Note: Locked out of 'work': local (space-write)." in say("admit work allowlist")
    assert "already allowlist" in say("admit work allowlist")
    assert say("grant sweeper space-take work").startswith("Already granted")
    assert say("grant local space-write work") == "Granted space-write on work for local, with no expiry.\n"
    assert fleet.call(Chore(), timeout=20) == "Swept"

    assert say("revoke local space-write work") == "Revoked space-write on work for local.\n"

    until(submitting_is_refused)
    assert say("revoke local space-write work").startswith("Nothing changed")
    assert (rows(Grant).count(), rows(SpaceRule).count()) == (1, 1)


def test_granting_again_renews_a_credential():
    say("admit work credential")
    assert "counts only grants that expire" in say("grant local space-write work")
    assert "Note" not in say("grant local space-write work --expires 1h")
    say("grant local space-write work --expires 2h")

    assert timedelta(hours=1) < rows(Grant).get().expires - timezone.now() <= timedelta(hours=2)


def test_revoke_says_what_is_still_permitted():
    say("grant local/a space-take work")
    assert "may still space-take on 'work', as space 'work' admits" in say("revoke local/a space-take work")
    say("admit work allowlist")
    say("grant local space-take *")
    say("grant local/a space-take work")
    assert "as local has a space-take grant for '*'" in say("revoke local/a space-take work")
    say("grant local/a space-take work")

    notes = say("revoke local/* space-take *").splitlines()[1:]
    assert [note for note in notes if "'results'" in note or "'work'" in note] == [
        "Note: local may still space-take on 'results', as space 'results' admits every active peer.",
        "Note: local/a may still space-take on 'work', as local/a has a space-take grant for 'work'.",
    ]


def test_allow_adds_excludes_and_removes(sweeper):
    assert say("allow api sweeper") == "local/sweeper is now allowed for api.\n"
    assert say("allow api local/sweeper") == "local/sweeper is already allowed for api.\n"
    assert "Did you mean 'sweeper'?" in say("allow mcp sweper")
    assert say("allow models gpt-4.1") == "gpt-4.1 is now allowed for models.\n"
    assert "still allowed, as the tools allowlist allows *" in say("allow tools sweeper --remove")
    assert "adds nothing" in say("allow tools sweeper")
    say("allow tools sweeper --exclude")
    until(lambda: not fleet.tools().definitions())
    assert "now allowed, as the tools allowlist allows *" in say("allow tools sweeper --remove")
    say("allow tools * --remove")

    assert say("may sweeper tools").startswith("No: ")
    assert not rows(AllowlistEntry).filter(surface="tools")


def test_a_bare_name_is_found_on_other_peers_cards(run, configure):
    @agent
    class Sweeper:
        @take
        def sweep(self, chore: Chore): ...

    def deploy(peer):
        configure(PEER=peer)
        worker = run(Sweeper)
        until(lambda: f"{peer}/sweeper" in {card.agent for card in fleet.agents()})
        worker.drain(0)
        worker.join()
        configure(PEER="local")

    deploy(other := f"other-{secrets.token_hex(4)}")
    assert say("allow api sweeper").startswith(f"{other}/sweeper is now allowed")
    deploy("local")
    with pytest.raises(CommandError, match=f"Name one: local/sweeper, {other}/sweeper"):
        say("allow api sweeper")


def test_pause_and_resume(sweeper):
    say("pause sweeper")
    assert "already" in say("pause sweeper")
    say("pause --space work")
    assert say("may sweeper space-take work").startswith(
        "No: local/sweeper may not space-take on 'work', as it is"
    )
    with pytest.raises(SystemExit, match="1"):
        say("may sweeper space-take work --check")

    assert "The pause of every agent in work remains." in say("resume sweeper")
    assert say("resume").startswith("Nothing changed")
    assert say("resume --all") == "Ended the pause of every agent in work.\n"

    assert say("may sweeper space-take work --check").startswith("Yes: ")


def test_ending_pauses_leaves_a_drain_alone():
    Pause.objects.create(worker="leaving")

    assert say("resume") == "Nothing changed: there is no pause of every agent in every space.\n"
    assert say("pause").startswith("Began")
    assert say("resume --all") == "Ended the pause of every agent in every space.\n"
    assert [each.worker for each in rows(Pause)] == ["leaving"]


def test_a_slip_is_refused_with_a_suggestion_and_stores_nothing():
    for line, error in [
        ("grant local space-tak work", "Did you mean 'space-take'"),
        ("grant locl/a space-take work", "Did you mean 'local'"),
        ("grant local space-take wo*", "not a valid space name"),
        ("grant local space-take work --expires soon", "not a duration"),
        ("admit wrk allowlist", "Did you mean 'work'.*--force"),
        ("admit * allowlist", "not a valid space name"),
        ("admit work allow-list", "Did you mean 'allowlist'"),
        ("allow tool a", "Did you mean 'tools'"),
        ("allow api a/b/c", "not a valid agent name"),
        ("pause squarrer", "Did you mean 'squarer'"),
        ("pause local/*", "not a valid agent name"),
        ("pause --space=", "A name is empty"),
        ("may local space-take", "Name the one space"),
        ("peer revoke locl", "Did you mean 'local'"),
        ("peer approve newcomer abc --add", "64 hexadecimal"),
    ]:
        with pytest.raises(CommandError, match=error):
            say(line)
    assert not (rows(Grant) or rows(SpaceRule) or rows(Pause) or rows(AllowlistEntry).filter(surface="api"))
    assert not Peer.objects.filter(name="newcomer")
    assert "now allowlist" in say("admit theirs allowlist --force")


def test_a_peer_is_approved_revoked_and_reinstated():
    peer, key = new_peer()

    def listed():
        return [line.split()[1::2] for line in say("peer list").splitlines() if key.public_key in line]

    assert listed() == [["pending", "pending"]]
    second = peer.keys.create(public_key=public_key())
    with pytest.raises(CommandError, match="Several keys"):
        say(f"peer approve {peer}")
    say(f"peer revoke {peer} {second.public_key[:8]}")
    assert say(f"peer approve {peer}").startswith(f"Approved {key}.")
    assert "already approved" in say(f"peer approve {peer}")
    assert "rotate the content key" in say(f"peer revoke {peer}")
    assert listed() == [["revoked", "approved"]]
    say(f"peer reinstate {peer}")
    assert listed() == [["active", "approved"]]

    line = f"peer approve {peer}-too {public_key()} --add"
    assert (say(line).startswith("Approved"), "already approved" in say(line)) == (True, True)


def test_this_sites_own_peer_is_rotated_freely_but_revoked_only_by_force(configure):
    configure(PEER=(name := f"site-{secrets.token_hex(4)}"))
    fleet.submit(Chore(), space="work")
    say(f"peer rotate {name}")
    assert Peer.objects.get(name=name).keys.count() == 2

    with pytest.raises(CommandError, match=r"own peer.*--force"):
        say(f"peer revoke {name}")
    fleet.submit(Chore(), space="work")
    say(f"peer revoke {name} --force")
    assert submitting_is_refused()


def test_rotate_content_key(configure):
    keys = Secret.objects.filter(purpose="content")
    before = list(keys.values_list("pk", flat=True))

    say("rotate-content-key")

    # Before it becomes active, so that no other test's key changes under it.
    assert keys.exclude(pk__in=before).delete()[1]["agentspaces_django.Secret"] == 1
    configure(CONTENT_KEY=say("keygen").strip())
    with pytest.raises(CommandError, match="rotated in the settings"):
        say("rotate-content-key")


def test_keygen_prints_only_a_key_with_no_database_no_redis_and_a_weak_key(tmp_path):
    conf = {"PEER_KEY": "weak", "REDIS_URL": f"unix://{tmp_path}/none"}
    env = {**os.environ, "TEST_DATABASE": str(tmp_path / "no" / "db"), "TEST_AGENTSPACES": json.dumps(conf)}
    arguments = [sys.executable, "-m", "django", "fleet", "keygen"]

    [key] = subprocess.run(arguments, env=env, capture_output=True, text=True, check=True).stdout.split()

    assert len(key) >= 43
    assert key != say("keygen").strip()

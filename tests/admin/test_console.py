"""The overview and its actions, without a browser."""

import re
import threading
import time

import pytest
from django.contrib.admin.models import LogEntry
from django.test import Client
from django.utils.html import strip_tags
from pydantic import BaseModel

from agentspaces_django import agent, fleet, status, take
from agentspaces_django.admin.console import history, reading
from agentspaces_django.conf import settings
from agentspaces_django.exceptions import Fail
from agentspaces_django.group import connect
from agentspaces_django.models import Pause, Peer, PeerKey, SpaceRule
from agentspaces_django.runtime.worker import Worker
from agentspaces_django.space.faces import BLOCKING, block
from tests.support import until

HOME = "/admin/agentspaces_django/fleet/"
EVERYTHING = {"agent": "", "space": ""}
ACTIONS = {"pause": EVERYTHING, "resume": EVERYTHING, "drain": {"worker": "a"}, "undrain": {"worker": "a"}}


class Chore(BaseModel):
    n: int = 0


class Stray(BaseModel):
    pass


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def sweeper(run, gate):
    @agent(description="Sweeps <img src=x onerror=alert(1)>")
    class Sweeper:
        @take(concurrency=2)
        def sweep(self, chore: Chore) -> int:
            if chore.n < 0:
                raise Fail("no broom")
            if chore.n == 100:
                gate.wait(20)
            return chore.n

    return run(Sweeper)


@pytest.fixture
def operator(staff):
    return staff("view_fleet", "operate")


def pauses():
    return list(Pause.objects.filter(group=settings().group).values_list("agent", "space"))


def text(client, panel=None):
    html = client.get(HOME).text
    if panel:
        found = re.search(rf'<section class="panel" id="panel-{panel}">.*?</section>', html, re.DOTALL)
        html = found[0] if found else ""
    return " ".join(strip_tags(html.replace("<", " <")).split())


def totals(client):
    return dict(re.findall(r'id="total-(\w+)">([\d,]+)<', client.get(HOME).text))


def states():
    return [(each["state"], each["reason"]) for each in status.snapshot()["handlers"]]


@pytest.mark.parametrize(
    ("permissions", "is_staff", "page", "action"),
    [
        (None, False, "login", "login"),
        (["view_fleet", "operate"], False, "login", "login"),
        ([], True, 403, 403),
        (["operate"], True, 403, 403),
        (["view_fleet"], True, 200, 403),
        (["view_fleet", "read_payloads", "submit"], True, 200, 403),
        (["view_fleet", "operate"], True, 200, 302),
    ],
)
def test_who_may_look_and_who_may_act(staff, permissions, is_staff, page, action):
    client = Client() if permissions is None else staff(*permissions, is_staff=is_staff)

    def outcome(response):
        return "login" if "/login/" in response.get("Location", "") else response.status_code

    response = client.get(HOME)
    assert outcome(response) == page
    assert ("Pause everything" in response.text) == (action == 302)
    for name, data in ACTIONS.items():
        assert outcome(client.post(f"{HOME}{name}/", data)) == action
        assert bool(pauses()) == (name == "pause" and action == 302)


def test_actions_need_a_post_with_the_token_that_the_first_load_holds(staff):
    client = staff("view_fleet", "operate", enforce_csrf_checks=True)
    for name, data in ACTIONS.items():
        assert client.get(f"{HOME}{name}/", data).status_code == 405
        assert client.post(f"{HOME}{name}/", data).status_code == 403
    token = re.search(r'/pause/">\s*<input [^>]*value="(\w+)"', client.get(HOME).text)[1]
    client.post(f"{HOME}pause/", EVERYTHING | {"csrfmiddlewaretoken": token})
    assert pauses() == [("", "")]


@pytest.mark.parametrize(
    ("action", "data"),
    [
        ("pause", {}),
        ("pause", {"agent": ""}),
        ("pause", {"agent": "sweeper", "space": ""}),
        ("pause", {"agent": "worker:a", "space": ""}),
        ("pause", {"agent": "", "space": "<b>"}),
        ("pause", {"agent": "", "space": "s" * 101}),
        ("resume", {"agent": "\0", "space": ""}),
        ("drain", {"worker": ""}),
    ],
)
def test_a_bad_target_changes_nothing(operator, action, data):
    assert operator.post(f"{HOME}{action}/", data).status_code == 400
    assert pauses() == []


def test_an_empty_fleet_says_how_to_begin(operator):
    assert "No agents yet" in text(operator)
    assert set(totals(operator).values()) == {"0"}


def test_it_counts_what_waits_runs_and_has_ended(operator, sweeper):
    ended = fleet.submit_many([Chore(n=1), Chore(n=2), Chore(n=3), Chore(n=-1)])
    until(lambda: all(task.status() in ("done", "failed") for task in ended))
    held = fleet.submit_many([Chore(n=100)] * 2)
    until(lambda: all(task.status() == "running" for task in held))
    fleet.submit_many([Chore()] * 4)
    fleet.submit(Chore(), to="sweeper")
    fleet.space("results").write(Stray())

    counts = {"waiting": "5", "running": "2", "done": "3", "failed": "1", "dead": "1", "outbox": "0"}
    assert totals(operator) == counts
    assert re.search(r"live sweep take Chore in work 5 \d+ s 2 3 1 ", text(operator, "agents"))
    assert re.search(r"results no handlers 0 .* work 1 handler 5 \d+ s 2 3 1 ", text(operator, "spaces"))
    assert re.search(r"Oldest Stray results 1 \d+ s Results", text(operator, "untaken"))


def test_a_paused_filter_shows_the_entries_that_it_has_not_seen(operator, run):
    @agent
    class Picky:
        @take(where="n > 5")
        def pick(self, chore: Chore) -> None: ...

    Pause.objects.create(space="work")
    run(Picky)
    fleet.submit_many([Chore(n=9)] * 3)
    assert "paused pick take Chore in work 0 +3 unchecked" in text(operator, "agents")
    assert totals(operator)["waiting"] == "3"


def test_an_agents_own_output_waits_for_the_space_and_not_for_it(run):
    @agent
    class Echo:
        @take
        def repeat(self, chore: Chore) -> Chore:
            return chore

    run(Echo)
    fleet.call(Chore(), timeout=10)
    found = status.survey()
    assert (found.handlers[0].backlog.size, found.taken["work:Chore"].size) == (0, 1)


def test_markup_stays_text(operator, sweeper, children):
    worker = Worker("<script>node</script>", "odd")
    worker.start()
    children.callback(lambda: (worker.drain(0), worker.join()))
    until(lambda: status.processes("odd"))
    Pause.objects.create(agent='"><script>agent</script>')
    html = operator.post(f"{HOME}drain/", {"worker": "odd"}, follow=True).text
    for markup in ("<img src=x", "<script>node", "<script>agent"):
        assert markup not in html
        assert markup.replace("<", "&lt;").replace(">", "&gt;") in html


def test_each_state_is_shown_with_its_reason(operator, sweeper, configure):
    until(lambda: states() == [("live", "")])
    pause = Pause.objects.create(agent="local/sweeper")
    until(lambda: states() == [("paused", "")])
    rule = SpaceRule.objects.create(name="work", admission="allowlist")
    reason = "local/sweeper has no current space-take grant for 'work'"
    until(lambda: states() == [("not permitted", reason)])
    assert "not permitted sweep take Chore in work local/sweeper has no current" in text(operator, "agents")
    pause.delete()
    rule.delete()
    sweeper.drain(0)
    sweeper.join()
    until(lambda: states() == [("down", "no worker runs it")])
    assert "No worker is running" in text(operator)
    configure(RETENTION={"LANES": "1ms"})
    assert " retired " in text(operator, "agents")


def test_a_peer_that_waits_for_approval_is_announced(operator, children):
    peer = Peer.objects.create(name=f"lab-{settings().group}")
    children.callback(peer.delete)
    key = PeerKey.objects.create(peer=peer, public_key=settings().group.encode().hex().ljust(64, "0"))
    assert re.search(rf"Waiting for approval: .*{peer.name}", text(operator))
    key.delete()
    assert peer.name not in text(operator)


@pytest.mark.parametrize(
    ("target", "subject"),
    [
        ({"agent": "local/sweeper", "space": ""}, "agent local/sweeper"),
        ({"agent": "", "space": "work"}, "space work"),
        (EVERYTHING, "the whole fleet"),
    ],
)
def test_pausing_and_resuming_are_recorded_once(operator, sweeper, target, subject):
    for action, state in [("pause", "paused"), ("pause", "paused"), ("resume", "live"), ("resume", "live")]:
        operator.post(f"{HOME}{action}/", target)
        until(lambda state=state: states() == [(state, "")])
    entries = LogEntry.objects.filter(user=operator.user).order_by("pk")
    assert [(each.object_repr, each.change_message) for each in entries] == [
        (subject, "Paused."),
        (subject, "Resumed."),
    ]


def test_a_drained_worker_finishes_its_tasks_and_takes_more_when_resumed(operator, sweeper, gate):
    held = fleet.submit(Chore(n=100))
    until(lambda: held.status() == "running")
    operator.post(f"{HOME}drain/", {"worker": "in-process"})
    until(lambda: status.processes()[0]["draining"])
    assert " draining 1 pid" in text(operator, "workers")
    late = fleet.submit(Chore(n=7))
    gate.set()
    assert held.result(10) == 100
    assert " drained 1 pid" in text(operator, "workers")
    assert late.status() == "queued"

    operator.post(f"{HOME}undrain/", {"worker": "in-process"})
    assert late.result(10) == 7
    until(lambda: states() == [("live", "")])
    assert LogEntry.objects.filter(user=operator.user, object_repr="worker in-process").count() == 2


def test_a_drain_is_no_pause_of_the_fleet(operator, sweeper):
    operator.post(f"{HOME}drain/", {"worker": "in-process"})
    assert "is paused" not in text(operator)
    operator.post(f"{HOME}pause/", EVERYTHING)
    assert "The whole fleet is paused" in text(operator)
    operator.post(f"{HOME}resume/", EVERYTHING)

    assert [each.worker for each in Pause.objects.filter(group=settings().group)] == ["in-process"]
    until(lambda: states() == [("draining", "every worker that runs it is draining")])


def test_a_drain_binds_a_replacement_process_and_no_other_worker(operator, sweeper, children):
    def start(node_id):
        worker = Worker(node_id, node_id)
        worker.start()
        children.callback(lambda: (worker.drain(0), worker.join()))
        return worker, until(lambda: status.processes(node_id))[0]

    operator.post(f"{HOME}drain/", {"worker": "in-process"})
    sweeper.drain(0)
    sweeper.join()
    task = fleet.submit(Chore(n=7))
    replacement, process = start("in-process")
    assert process["draining"]
    replacement.drain(5)
    replacement.join()
    assert task.status() == "queued"
    start("restarted")
    assert task.result(10) == 7


def test_open_tabs_share_one_reading(operator, monkeypatch):
    monkeypatch.setattr(reading, "SHARED_FOR", 60)
    first = reading.read()
    assert reading.read() is first
    operator.get(HOME)
    assert reading.read() is not first


def test_history_places_tallies_in_time_and_reads_an_ended_period_once(shared_redis):
    store, past = block(connect(BLOCKING)), history.History()
    period = int(time.time() // 30) * 3

    def tally(ago, outcome, count):
        name = f"{store.link.address.prefix}tallies:{period - ago}"
        shared_redis.client.hincrby(name, f"work:Chore local/a {outcome}", count)

    for row in [(0, "done", 1), (3, "done", 2), (6, "done", 4), (87, "failed", 8), (88, "failed", 16)]:
        tally(*row)
    found = past.read(store, period * 10)["work:Chore", "local/a"]
    assert (found.done[-3:], found.failed[0], sum(found.failed), found.last_minute) == ([4, 2, 1], 8, 8, 3)
    tally(0, "done", 10)
    tally(3, "done", 10)
    assert past.read(store, period * 10)["work:Chore", "local/a"].done[-3:] == [4, 2, 11]


def test_past_its_limits_the_page_says_that_it_samples(operator, monkeypatch):
    monkeypatch.setattr(status, "MOST_TOPICS", 1)
    fleet.space("work").write(Stray())
    assert "too many" not in text(operator)
    fleet.space("work").write(Chore())
    assert len(status.survey().untaken) == 1
    assert "too many" in text(operator)


def test_without_redis_the_page_says_so(operator, own_redis, monkeypatch):
    monkeypatch.setattr("agentspaces_django.space.link.PATIENCE", 0.1)
    own_redis.kill()
    response = operator.get(HOME)
    assert response.status_code == 503
    assert response.text.count(f"Redis at redis://127.0.0.1:{own_redis.port}/0 is unavailable") == 1

import os
import re

import pytest

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.admin.pages import url
from agentspaces_django.admin.tasks import timeline
from agentspaces_django.exceptions import Retry
from agentspaces_django.group import connect
from agentspaces_django.models import Peer, PeerKey, SpaceRule
from agentspaces_django.runtime import take as takes
from agentspaces_django.space.drafts import Draft
from agentspaces_django.space.envelope import Header, new_id, seal
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.space.keyring import Keyring
from agentspaces_django.testing import HttpError
from agentspaces_django.trust.peers import public_key_of
from tests.admin import task_scenes
from tests.admin.task_scenes import Chore, Idle, Plan, act, listed, text_of
from tests.support import until

operator, scene, raw = task_scenes.operator, task_scenes.scene, task_scenes.raw


def outline(response):
    """Each row of the timeline, as (depth, kind, state)."""
    row = r'class="is-(\w+)">\s*<td><div class="depth-(\d+)".*?<rect class="(\w*)"'
    found = re.findall(row, response.content.decode(), re.DOTALL)
    return [(int(depth), kind, state) for kind, depth, state in found]


def test_the_timeline_shows_attempts_calls_tools_steps_and_children(scene, operator):
    task = scene.ended(fleet.submit(Plan(text="tides"), tags={"lang": "en"}))
    response = operator.get(url("task", task.id))
    rows = outline(response)
    assert rows[:2] == [(0, "task", "done"), (1, "attempt", "failed")]
    second = rows.index((1, "attempt", "done"))
    assert sorted(rows[2:second]) == [
        (2, "child", "done"),
        *[(2, "model", "done")] * 2,
        (2, "progress", ""),
        (2, "step", "done"),
        (2, "tool", "done"),
        (3, "attempt", "done"),
    ]
    assert {(2, kind, "replayed") for kind in ("step", "tool", "model")} <= set(rows[second:])
    text = text_of(response)
    for expected in ("scripted default · HTTP 200", "traceback-tides", "lang=en", '"result-streamed-tides"'):
        assert expected in text
    assert "Streamed text streamed-tides" in text and "streamed-tidesstreamed" not in text


def test_watchers_see_none_of_the_consoles_events_and_redis_cannot_read_them(scene, raw):
    task = scene.ended(fleet.submit(Plan(text="tides")))
    kinds = {event.type for event in task.events(children=True)}
    assert kinds == {"started", "progress", "tool", "token", "restarted", "result"}
    log = b"".join(raw.redis.zrange(f"{raw.prefix}v:{task.id}", 0, -1))
    assert all(kind in log for kind in (b"model", b"step", b"cause"))
    assert not any(secret in log for secret in (b"scripted", b"fetch", b"tides"))


def test_each_attempt_says_why_it_ended(run, operator, model):
    @agent
    class Unlucky:
        @take(lease="1s", result_space=None)
        def do(self, chore: Chore) -> str:
            if current_take().attempt == 1:
                held = current_take()
                until(lambda: held.over)
            return fleet.chat("Go").text

    model.reply("warm", HttpError(400), "fine")
    fleet.chat("Hello")  # Importing the SDK could outlast the lease.
    run(Unlucky)
    task = fleet.submit(Chore())
    assert task.result(20) == "fine"
    response = operator.get(url("task", task.id))
    assert re.search("Attempt 1 .* take lease ran out .* Attempt 2 .*BadRequest.*HTTP 400", text_of(response))
    assert (2, "model", "failed") in outline(response)


def test_an_attempt_cut_off_by_a_shutdown_says_so(scene, operator):
    task = fleet.submit(Chore(text="hold"))
    until(lambda: task.status() == "running")
    scene.worker.drain(0)
    until(lambda: task.status() == "queued")
    response = operator.get(url("task", task.id))
    assert outline(response) == [(0, "task", "queued"), (1, "attempt", "interrupted")]
    assert "spent no attempt" in text_of(response)


def test_a_chained_stage_hangs_under_the_task_that_returned_it(run, operator):
    @agent
    class Chain:
        @take
        def first(self, plan: Plan) -> Chore:
            return Chore()

        @take
        def second(self, chore: Chore) -> None: ...

    run(Chain)
    task = fleet.submit(Plan(text=""))
    list(task.events(children=True, timeout=20))
    assert outline(operator.get(url("task", task.id)))[2:] == [(1, "stage", "done"), (2, "attempt", "done")]


@pytest.mark.parametrize(
    ("module", "limit"), [(timeline, "MOST_TASKS"), (timeline, "MOST_SPANS"), (takes, "MOST_TRACES")]
)
def test_a_large_tree_is_clipped(run, operator, monkeypatch, module, limit):
    @agent
    class Spreader:
        @take(result_space=None)
        def spread(self, plan: Plan) -> None:
            for number in range(10):
                fleet.step(abs, number)
                fleet.submit(Idle(), space="work")

    monkeypatch.setattr(module, limit, 3)
    run(Spreader)
    task = fleet.submit(Plan(text=""))
    task.result(20)
    response = operator.get(url("task", task.id))
    assert len(outline(response)) <= 15
    assert "too long to show whole" in text_of(response)


def test_a_busy_attempt_does_not_hide_the_next(run, operator, monkeypatch):
    @agent
    class Busy:
        @take(result_space=None)
        def work(self, plan: Plan) -> None:
            if current_take().attempt == 1:
                for number in range(10):
                    fleet.step(abs, number)
                raise Retry(after=0)

    monkeypatch.setattr(timeline, "MOST_SPANS", 3)
    run(Busy)
    task = fleet.submit(Plan(text=""))
    task.result(20)
    rows = outline(operator.get(url("task", task.id)))
    assert rows[1:] == [(1, "attempt", "failed"), *[(2, "step", "done")] * 2, (1, "attempt", "done")]


@pytest.mark.parametrize(("size", "said"), [(100_000, "more characters"), (2_000_000, "too large to show")])
def test_a_large_payload_is_clipped(scene, operator, size, said):
    task = scene.ended(fleet.submit(Chore(text="x" * size)))
    response = operator.get(url("task", task.id))
    assert text_of(response).count(said) == 2
    assert len(response.content) < 80_000


def tamper(raw, task):
    name = f"{raw.prefix}e:{task.id}"
    envelope = raw.redis.get(name)
    raw.redis.set(name, envelope[:-1] + bytes([envelope[-1] ^ 1]))


def unsign(raw, task):
    raw.redis.set(f"{raw.prefix}e:{task.id}", b'{"text": "secret"}')


def ungrant(raw, task):
    SpaceRule.objects.create(name="work", admission="allowlist")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(tamper, "not the entry that was signed"), (unsign, "not an envelope"), (ungrant, "has no current")],
)
def test_a_rejected_entry_shows_its_reason_and_never_its_content(scene, operator, raw, spoil, reason):
    [task] = scene.dead(text="fail-secret")
    assert "secret" in text_of(operator.get(url("task", task.id)))
    spoil(raw, task)
    until(lambda: reason in text_of(operator.get(url("tasks"))))  # A worker's rules lag by a moment.
    for page in (url("task", task.id), url("tasks"), url("dead_letters")):
        response = operator.get(page)
        assert task.id in listed(response)
        assert reason in text_of(response)
        assert b"secret" not in response.content and b"so far" not in response.content


def test_a_revoked_peers_entry_shows_its_reason_and_never_its_content(operator):
    store, seed = block(connect(BLOCKING)), os.urandom(32)
    peer = Peer.objects.create(name=f"partner-{seed[:4].hex()}")
    PeerKey.objects.create(peer=peer, public_key=public_key_of(seed), state="approved")
    theirs = Keyring(store.keyring.group, peer.name, lambda: store.keyring.trust._replace(seed=seed))
    draft = Draft(Header(new_id(), "work", "Idle", {}), b'{"text": "secret"}', owed=True)
    block(store.write_sealed([draft], seal(theirs, [(draft.header, draft.payload)])))
    page = url("task", draft.header.id)
    assert re.search(f"Signed by {peer.name} .*secret", text_of(operator.get(page)))
    peer.revoked = True
    peer.save()
    for each in (page, url("tasks")):
        assert "revoked" in (text := text_of(operator.get(each))) and "secret" not in text


def test_cancelling_asks_first(scene, operator):
    task = fleet.submit(Chore(text="hold"))
    assert "Cancel 1 task?" in text_of(act(operator, f"cancel:{task.id}"))
    assert task.status() != "cancelled"
    response = act(operator, "cancel", task, confirmed=1, **{"from": "task"})
    assert task.status() == "cancelled"
    assert outline(response)[0] == (0, "task", "cancelled")
    assert b'value="cancel:' not in response.content

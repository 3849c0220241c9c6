"""SECRET_KEY and the content key change while work is in flight."""

import secrets
import threading

import pytest
from django.db import transaction

from agentspaces_django import Fail, agent, current_take, fleet, group, take
from agentspaces_django.exceptions import EntryRejected, InvalidInput, Misconfigured
from agentspaces_django.models import Secret
from agentspaces_django.runtime import outbox
from agentspaces_django.space.faces import block
from agentspaces_django.trust import peers
from agentspaces_django.trust.keys import load_keyring
from tests.support import text_of, until
from tests.trust.parts import Job, store

OLD, NEW = secrets.token_hex(), secrets.token_hex()


def key_in_use(keyring=None):
    return (keyring or store().keyring).encrypt("anywhere", b"")[:4]


@pytest.mark.parametrize("what", ["SECRET_KEY", "stored content key", "CONTENT_KEY"])
def test_all_that_was_written_before_a_rotation_is_read_after_it(
    what, run, configure, settings, model, monkeypatch
):
    steps = []

    @agent
    class Clerk:
        @take
        def file(self, job: Job) -> int:
            current_take().emit_token(f"job {job.n}")
            fleet.step(steps.append, job.n)
            if job.n == 1 and current_take().attempt == 1:
                raise Fail("not yet")
            return job.n

    configure(MEMORY={"ENABLED": True}, CONTENT_KEY=OLD if what == "CONTENT_KEY" else None)
    model.reply("first", "second")
    worker = run(Clerk)
    failed, done = fleet.submit(Job(n=1)), fleet.submit(Job(n=2), key="two")
    fleet.gather([failed, done], 10, return_exceptions=True)
    worker.drain(0), worker.join()
    fleet.chat("one", conversation="c")
    queued, before = fleet.submit(Job(n=3)), key_in_use()
    with monkeypatch.context() as patch, transaction.atomic():
        patch.setattr(outbox._Delivery, "__call__", lambda self: None)  # As if the process died then.
        unsent = fleet.submit(Job(n=4))

    if what == "SECRET_KEY":
        settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = NEW, [settings.SECRET_KEY]
        load_keyring()
        settings.SECRET_KEY_FALLBACKS = []
        group.reset()
    elif what == "CONTENT_KEY":
        configure(CONTENT_KEY=[NEW, OLD])
    else:
        monkeypatch.setattr(peers, "ACTIVATION_DELAY", 0)
        peers.rotate_content_key()
    assert (key_in_use() == before) is (what == "SECRET_KEY")
    monkeypatch.setattr(outbox, "OVERDUE", outbox.OVERDUE * 0)
    outbox.relay()
    run(Clerk)

    assert failed.retry()
    assert fleet.gather([failed, done, queued, unsent], 10) == [1, 2, 3, 4]
    assert sorted(steps) == [1, 2, 3, 4]
    assert fleet.submit(Job(n=2), key="two") == done
    assert text_of(done.events(timeout=5)) == "job 2"
    fleet.chat("two", conversation="c")
    assert [each["content"] for each in fleet.conversation("c").messages()] == [
        "one",
        "first",
        "two",
        "second",
    ]


def test_a_running_handler_carries_on_across_a_rotation(run, monkeypatch):
    gate = threading.Event()

    @agent
    class Clerk:
        @take
        def file(self, job: Job) -> int:
            current_take().emit_token("before")
            gate.wait(20)
            current_take().emit_token(", after")
            return job.n

    run(Clerk)
    task, before = fleet.submit(Job(n=1)), key_in_use()
    next(each for each in task.events(timeout=10) if each.type == "token")
    monkeypatch.setattr(peers, "ACTIVATION_DELAY", 1)
    peers.rotate_content_key()
    until(lambda: len(store().keyring.fingerprints) == 2)
    assert key_in_use() == before
    until(lambda: key_in_use() != before, 5)
    gate.set()

    assert task.result(10) == 1
    assert text_of(task.events(timeout=5)) == "before, after"


def test_a_revoked_peer_cannot_read_what_follows_a_rotation_until_it_is_reinstated(visitor, monkeypatch):
    monkeypatch.setattr(peers, "ACTIVATION_DELAY", 0)
    kept, revoked = visitor(), visitor()
    peers.set_revoked(revoked.peer, True)
    before = fleet.submit(Job(n=1), space="work")
    peers.rotate_content_key()
    after = fleet.submit(Job(n=2), space="work")

    assert block(kept.store.load([after.id]))[0].payload == b'{"n":2}'
    assert block(revoked.store.load([before.id]))[0].payload == b'{"n":1}'
    with pytest.raises(EntryRejected, match="content key that this process lacks"):
        block(revoked.store.load([after.id]))
    peers.set_revoked(revoked.peer, False)
    assert block(revoked.store.load([after.id]))[0].payload == b'{"n":2}'


def test_a_key_made_by_an_old_process_in_a_rolling_deploy_gets_the_new_wrapping(settings):
    old = settings.SECRET_KEY
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = NEW, [old]
    new_process = load_keyring()
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = old, []
    peers.rotate_content_key()
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = NEW, [old]
    new_process.refresh()

    settings.SECRET_KEY_FALLBACKS = []
    assert len(load_keyring().fingerprints) == Secret.objects.filter(purpose="content").count()


def test_the_wrong_content_key_is_refused_and_a_list_vouches_for_a_new_one(configure):
    configure(CONTENT_KEY=OLD)
    store()
    with pytest.raises(InvalidInput, match="rotated in the settings"):
        peers.rotate_content_key()
    for wrong in (NEW, None):
        configure(CONTENT_KEY=wrong)
        with pytest.raises(Misconfigured, match="another content key"):
            store()

    for keys in ([OLD, NEW], NEW):
        configure(CONTENT_KEY=keys)
        store()


@pytest.mark.parametrize("where", [None, "n = 2"])
def test_a_process_that_lacks_the_new_key_leaves_its_entries_for_others(configure, where):
    configure(CONTENT_KEY=[NEW, OLD])
    unreadable = [fleet.submit(Job(n=n), space="work") for n in (1, 2)]
    configure(CONTENT_KEY=OLD)
    readable = fleet.submit(Job(n=2), space="work")

    assert fleet.space("work").take(Job, where=where).id == readable.id
    assert [task.status() for task in unreadable] == ["queued", "queued"]
    if where:
        configure(CONTENT_KEY=[NEW, OLD])
        assert fleet.space("work").take(Job, where=where).id == unreadable[1].id
        assert unreadable[0].status() == "queued"

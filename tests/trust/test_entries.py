"""Entries and results that must not be believed."""

import pytest

from agentspaces_django import agent, fleet, take
from agentspaces_django.exceptions import EntryRejected, ResultRejected
from agentspaces_django.runtime import watcher
from agentspaces_django.space.verdicts import TAKE, WRITE
from agentspaces_django.trust import peers
from tests.trust.parts import Job, grant, only_local, reason_of, store

REASONS = {
    "tampered": "not the entry that was signed",
    "unsigned": "not an envelope",
    "moved": "not the entry that was signed",
    "revoked peer": "which is revoked",
    "revoked key": "that is revoked",
    "unknown": "no known peer",
    "ungranted": "no current space-write grant",
}


@pytest.fixture
def spoilt(visitor, shared_redis):
    """One task for each of REASONS, and behind them a good one, which is job 99."""
    revoked, keyless, unknown, ungranted = visitor(), visitor(), visitor(), visitor()
    only_local()
    for each in (revoked, keyless, unknown):
        grant(each.name, WRITE)
    tasks = {name: fleet.submit(Job(n=1), space="work") for name in ("tampered", "unsigned", "moved")}
    tasks |= {"revoked peer": revoked.submit(1), "revoked key": keyless.submit(1)}
    tasks |= {"unknown": unknown.submit(1), "ungranted": ungranted.submit(1)}
    good = fleet.submit(Job(n=99), space="work")

    redis, place = shared_redis.client, f"{store().link.address.prefix}e:"
    envelope = redis.get(place + tasks["tampered"].id)
    redis.set(place + tasks["tampered"].id, envelope[:-1] + bytes([envelope[-1] ^ 1]))
    redis.set(place + tasks["unsigned"].id, b'{"n": 1}')
    redis.set(place + tasks["moved"].id, redis.get(place + good.id))
    peers.set_revoked(revoked.peer, True)
    peers.revoke_key(keyless.peer.keys.get())
    unknown.peer.delete()
    return tasks, good


@pytest.mark.parametrize("where", [None, "n > 0"])
@pytest.mark.parametrize("raw", [False, True])
def test_bad_entries_become_dead_letters_and_block_nothing(spoilt, clerk, raw, where):
    tasks, good = spoilt
    assert fleet.space("work").read_all(Job, where=where) == [Job(n=99)]
    if raw:
        held = fleet.space("work").take(Job, where=where)
        held.complete(held.entry.n)
        seen = [held.entry.n]
    else:
        seen = clerk(where=where)

    assert good.result(10) == 99
    for name, task in tasks.items():
        assert REASONS[name] in reason_of(task)
    assert seen == [99]


@pytest.mark.parametrize("where", [None, "n > 0"])
def test_a_dead_letter_runs_after_a_grant_that_the_worker_has_yet_to_hear_of(
    visitor, clerk, monkeypatch, where
):
    monkeypatch.setattr(watcher, "FRESH_FOR", 60)
    other = visitor()
    only_local()
    clerk(where=where)
    task = other.submit(4, agent="sender")
    assert f"{other.name}/sender has no current" in reason_of(task)

    grant(f"{other.name}/sender", WRITE)
    assert task.retry()
    assert task.result(10) == 4


@pytest.mark.parametrize("what", ["peer", "key"])
def test_what_a_revoked_signer_wrote_runs_once_it_is_reinstated(visitor, clerk, what):
    other = visitor()
    task, key = other.submit(4), other.peer.keys.get()
    peers.set_revoked(other.peer, True) if what == "peer" else peers.revoke_key(key)
    clerk()
    assert "revoked" in reason_of(task)

    peers.set_revoked(other.peer, False) if what == "peer" else peers.approve(key)
    assert task.retry()
    assert task.result(10) == 4


def test_a_retried_entry_goes_only_to_the_filters_that_it_matches(visitor):
    other, space = visitor(), fleet.space("work")
    task = other.submit(4)
    peers.set_revoked(other.peer, True)
    assert fleet.space("work").take(Job, where="n < 0") is None
    peers.set_revoked(other.peer, False)
    assert task.retry()

    assert space.take(Job, where="n < 0") is None
    assert task.status() == "queued"


def test_a_result_counts_only_while_its_peer_may_take(visitor):
    other = visitor()
    only_local()
    task = fleet.submit(Job(n=1), space="work")
    other.answer()

    with pytest.raises(EntryRejected, match="no current space-take grant"):
        task.result(5)
    grant(f"{other.name}/clerk", TAKE)
    assert task.result(5) == 7
    peers.set_revoked(other.peer, True)
    with pytest.raises(EntryRejected, match="revoked"):
        task.result(5)


def test_a_result_must_come_from_the_agent_that_the_task_names(visitor):
    @agent
    class Clerk:
        @take
        def file(self, job: Job) -> int: ...

    other = visitor()
    task = fleet.submit(Job(n=1), to="local/clerk")
    other.answer(posing_as="local/clerk")

    with pytest.raises(EntryRejected, match="the task is for local/clerk"):
        task.result(5)
    assert list(map(type, fleet.gather([task], 5, return_exceptions=True))) == [ResultRejected]


def test_this_peers_result_outlives_its_grant():
    _, taking = only_local()
    task = fleet.submit(Job(n=1), space="work")
    fleet.space("work").take(Job).complete(7)
    taking.delete()

    assert task.result(5) == 7

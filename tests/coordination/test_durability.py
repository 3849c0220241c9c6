"""Lost replies, lost data, racing processes, and what stays in Redis afterwards."""

import asyncio
import threading

import msgpack
import pytest
from django.db import transaction
from pydantic import BaseModel

from agentspaces_django import Contribution, Fail, agent, fleet, join, status, take
from agentspaces_django.agents.registry import registry
from agentspaces_django.coordination import epochs, feeds, gatherings
from agentspaces_django.exceptions import InvalidInput
from agentspaces_django.group import connect
from agentspaces_django.space.envelope import Header, new_id
from agentspaces_django.space.faces import AWAITING, block
from agentspaces_django.space.link import AwaitingLink, BlockingLink
from tests.coordination import test_aggregates
from tests.coordination.agents import apart, stop
from tests.coordination.test_auctions import bidder, winners
from tests.coordination.test_joins import Mood, Names, Summary, merger
from tests.coordination.test_reactions import Note, listener, write
from tests.coordination.test_reducers import Takings, sell, till
from tests.coordination.test_votes import judges, recorder
from tests.support import until
from tests.trust.parts import store


@pytest.fixture
def keys(shared_redis):
    return lambda pattern: shared_redis.client.keys(store().link.address.prefix + pattern)


def lane_of(name):
    return registry().agents[name].handlers[0].lane


class Everything:
    """An agent for each declaration."""

    def __init__(self):
        self.listener, self.merger, self.recorder = apart(listener("hearer")), merger(), recorder()
        self.estimator = test_aggregates.listener()
        bidders = bidder("cheap", lambda size: 1), bidder("dear", lambda size: 2)
        self.classes = [*vars(self).values(), *judges("approve", "approve"), *bidders, till()]

    def work(self):
        """Gives each something to do, and checks that it is done once."""
        told = [self.listener.heard, self.merger.fired, self.recorder.heard, self.estimator.heard]
        for each in told:
            each.clear()
        write("a", "b" * 100_000)
        for part in (Summary(doc=1), Names(doc="1")):
            fleet.space("work").write(part)
        fleet.votes.propose("v", "Ship it?", quorum=3)
        fleet.votes.cast("v", "reject")
        for value in (10, 30):
            fleet.aggregates.contribute("e", value, expected=2, quiet="1h")
        assert winners(1, 1) == ["cheap"] * 2
        assert fleet.gather(sell("a", range(60)), timeout=30)[-1].amounts == list(range(60))
        until(lambda: all(told) and len(self.listener.heard) > 1)
        assert sorted(map(len, self.listener.heard)) == [1, 100_000]
        assert self.merger.fired == [("1", True, True, False, [])]
        assert [each.tally for each in self.recorder.heard] == [{"approve": 2, "reject": 1}]
        assert [each.values for each in self.estimator.heard] == [[10, 30]]
        assert (len(fleet.votes.tally("v").ballots), status.dead_letters()) == (3, [])


def test_every_script_may_be_sent_twice(run, monkeypatch):
    def lose_first_replies(link):
        send = link._send

        async def lossy(self, *command):
            reply = await send(self, *command)
            if command[-1] == b"0":
                raise ConnectionResetError
            return reply

        monkeypatch.setattr(link, "_send", lossy)

    agents = Everything()
    run(*agents.classes)
    lose_first_replies(BlockingLink), lose_first_replies(AwaitingLink)
    agents.work()


def test_once_redis_has_lost_its_data_every_declaration_starts_afresh(own_redis, run):
    agents = Everything()
    run(*agents.classes)
    agents.work()
    wiring = [store().link.address.prefix + each for each in ("feeds", "bidders:work:Job")]
    before = list(map(own_redis.client.smembers, wiring))
    own_redis.client.flushall()
    until(lambda: list(map(own_redis.client.smembers, wiring)) == before)  # The worker has rejoined.
    agents.work()


def test_an_id_that_is_used_again_is_heard_again(run):
    @agent
    class Refuser:
        @take
        def refuse(self, note: Note):
            raise Fail("No.")

    cls = listener("listener")
    run(cls, Refuser)
    task = fleet.submit(Note(text="first"), key="daily")
    until(lambda: cls.heard and task.discard())
    assert fleet.submit(Note(text="second"), key="daily").id == task.id
    assert until(lambda: cls.heard[1:]) == ["second"]


def test_processes_that_sift_the_same_large_entry_leave_one_copy_of_it(run, keys, monkeypatch):
    stop(run(listener("listener")))
    write("x" * 100_000)
    lane, placements = lane_of("listener"), feeds.placements

    async def after_a_rival(*arguments):
        monkeypatch.setattr(feeds, "placements", placements)
        await lane.sift(store())
        return await placements(*arguments)

    monkeypatch.setattr(feeds, "placements", after_a_rival)
    block(lane.sift(store()))
    assert len(keys("blob:*")) == 2  # The entry's and the delivery's.


def test_a_backlog_of_large_entries_is_not_held_in_memory_at_once(run, keys, monkeypatch):
    monkeypatch.setattr(feeds, "PAGE_BYTES", 150_000)
    cls = listener("listener")
    stop(run(cls))
    write(*(each * 100_000 for each in "abcde"))
    assert block(lane_of("listener").sift(store()))
    assert len(keys("blob:*")) == 5 + 2
    run(cls)
    until(lambda: len(cls.heard) >= 5)
    assert sorted(each[0] for each in cls.heard) == list("abcde")


def test_an_entry_that_lacks_what_its_type_promises_does_not_block_the_feed(run):
    class Lookalike(BaseModel):
        __entry_type__ = "fleet.Estimate"

    cls = test_aggregates.listener("e")
    run(cls)
    fleet.space("aggregates").write(Lookalike())
    fleet.aggregates.contribute("e", 1, expected=1)
    until(lambda: cls.heard)
    assert "has no id" in until(status.dead_letters)[0]["reason"]


def test_a_join_that_settles_gets_the_stragglers_that_a_busy_worker_had_yet_to_sift(run):
    fired, go = {}, threading.Event()

    @agent
    class Busy:
        @join("doc", settle="200ms", concurrency=1)
        def merge(self, summary: Summary, mood: Mood | None):
            fired[summary.doc] = mood
            go.wait(20)

    run(Busy)
    fleet.submit_many([Summary(doc=1), Summary(doc=2)], space="work")
    until(lambda: fired)
    fleet.submit_many([*(Mood(doc=each) for each in range(10, 400)), Mood(doc=1), Mood(doc=2)], space="work")
    go.set()
    until(lambda: len(fired) == 2)
    assert any(fired.values())


@pytest.mark.parametrize("released_first", [False, True])
def test_a_state_that_was_taken_and_given_back_goes_when_the_next_comes(run, released_first):
    run(till())
    sell("a", [1])
    held = fleet.space("work").take(Takings, timeout=20)
    if released_first:
        held.release()
    fleet.gather(sell("a", [2]), timeout=20)
    if not released_first:
        held.release()
    assert [each.amounts for each in fleet.space("work").read_all(Takings)] == [[1, 2]]


def test_contributions_share_their_transactions_fate():
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        fleet.aggregates.contribute("e", 1000)
        raise ZeroDivisionError
    with transaction.atomic():
        for value in (10, 30):
            fleet.aggregates.contribute("e", value)
    assert fleet.aggregates.estimate("e").values == [10, 30]


def test_an_epoch_that_ends_leaves_nothing_and_counts_as_no_expired_task(run, configure, keys):
    configure(RETENTION={"RESULTS": "300ms"})
    run(listener("listener"))
    fleet.aggregates.contribute("e", 1, expected=1, quiet="10ms")
    until(lambda: not keys("parts:*"))
    assert keys("recent") == keys("tallies:*") == keys("v:*") == []
    until(lambda: not (keys("r:*") or keys("log:*") or keys("timers")))


async def test_checking_many_parts_lets_the_rest_of_the_process_run():
    awaiting, turns = await connect(AWAITING), 0
    drafts = [Contribution("e", 1).drafts(awaiting.keyring, Header(new_id(), "", "", {})) for _ in range(500)]
    await awaiting.write([drafts[0][0], *(value for _, value in drafts)])
    epoch = await gatherings.read(awaiting, drafts[0][0].header.id)
    summing = asyncio.ensure_future(epochs.summed(awaiting, epoch, settled=True))
    while not summing.done():
        turns += 1
        await asyncio.sleep(0)
    assert summing.result().estimate.count == 500
    assert turns >= 500 // gatherings.TURN


def test_an_epoch_that_had_to_leave_contributions_out_gives_no_estimate(shared_redis, keys):
    fleet.aggregates.contribute("e", 1)
    [name] = keys("r:*")
    record = msgpack.unpackb(shared_redis.client.get(name))
    record["gathers"]["crowded"] = True  # As after the 100,001st.
    shared_redis.client.set(name, msgpack.packb(record))
    with pytest.raises(InvalidInput, match="more than 100,000 contributions"):
        fleet.aggregates.estimate("e")

"""Every declaration works under `fleet_test`. Each wait here is an hour, so none can pass by itself."""

import pytest
from django.contrib.auth.models import Group
from pydantic import BaseModel

from agentspaces_django import (
    Contribution,
    Decision,
    Estimate,
    Proposal,
    agent,
    ballot,
    bid,
    fleet,
    join,
    notify,
    on_decision,
    on_estimate,
    propose,
    reduce,
    status,
    take,
)
from tests.coordination.agents import apart


class Order(BaseModel):
    id: str
    size: int = 1


class Payment(BaseModel):
    id: str


class Note(BaseModel):
    id: str


class Sum(BaseModel):
    id: str
    sizes: list[int]


def write(*entries):
    for entry in entries:
        fleet.space("work").write(entry)


def bidder(name, price):
    @agent(name=name)
    class Bidder:
        @bid(window="1h")
        def cost(self, order: Order) -> float | None:
            return price(order.size)

        @take
        def fill(self, order: Order) -> str:
            return name

    apart(Bidder)


def voter(name, option):
    @agent(name=name)
    class Voter:
        @ballot
        async def vote(self, proposal: Proposal) -> str | None:
            return option

    apart(Voter)


@pytest.mark.parametrize("on", ["written", "taken", "completed"])
def test_a_reaction_hears_of_each_entry_once(fleet_test, on):
    heard = []

    @agent
    class Shop:
        @take
        def fill(self, order: Order) -> None: ...

        @notify(on=on)
        def hear(self, order: Order) -> None:
            heard.append(order.id)

    write(Order(id="a"), Order(id="b"))

    assert (fleet_test.drain(), heard) == (4, ["a", "b"])


def test_what_a_reaction_returns_is_written(fleet_test):
    @agent
    class Shop:
        @notify
        def hear(self, order: Order) -> Note:
            return Note(id=order.id)

    write(Order(id="a"))
    fleet_test.drain()

    assert fleet.space("work").read_all(Note) == [Note(id="a")]


def test_a_crashed_reaction_resumes_from_its_journal(fleet_test):
    def add_team(name: str) -> int:
        return Group.objects.create(name=name).pk

    @agent
    class Shop:
        @notify
        def hear(self, order: Order) -> Note:
            name = fleet.chat("Name a team").text
            fleet.step(add_team, name)
            return Note(id=name)

    fleet_test.model.reply("Night packers")
    fleet_test.crash(after_steps=1)
    write(Order(id="a"))

    assert fleet_test.drain() == 2
    assert fleet.space("work").read_all(Note) == [Note(id="Night packers")]
    assert (Group.objects.filter(name="Night packers").count(), len(fleet_test.model.requests)) == (1, 1)


def test_the_cheapest_bidder_wins(fleet_test):
    bidder("flat", lambda size: 10)
    bidder("metered", lambda size: size)
    bidder("never", lambda size: None)
    tasks = fleet.submit_many(Order(id="a", size=size) for size in (1, 50, 9))
    fleet_test.drain()

    assert fleet.gather(tasks, timeout=0) == ["metered", "flat", "metered"]


def test_an_auction_goes_on_without_a_bidder_that_fails(fleet_test):
    bidder("broken", lambda size: 1 / 0)
    bidder("sound", lambda size: 5)
    task = fleet.submit(Order(id="a"))
    fleet_test.drain()

    assert task.result(0) == "sound"


def shipper(**options):
    fired = []

    @agent
    class Shipper:
        @join("id", **options)
        def ship(
            self, order: Order, payment: Payment, note: Note | None, key: str, missing: list[str]
        ) -> None:
            fired.append((key, bool(note), missing))

    return fired


def test_a_join_settles_at_once_with_all_that_has_come(fleet_test):
    fired = shipper(settle="1h")
    write(Order(id="a"), Payment(id="a"), Note(id="a"), Order(id="unpaid"))
    fleet_test.drain()

    assert fired == [("a", True, [])]


def test_a_join_times_out_only_when_asked(fleet_test):
    fired = shipper(within="1h", on_timeout="fire")
    write(Order(id="a"))

    fleet_test.drain()
    assert fired == []
    fleet_test.drain(time_out=True)
    assert fired == [("a", False, ["payment"])]


def test_a_join_that_times_out_is_a_dead_letter_by_default(fleet_test):
    shipper(within="1h")
    write(Order(id="a"))
    fleet_test.drain(time_out=True)

    assert [each["reason"] for each in status.dead_letters()] == ["The join timed out, lacking payment."]


def chair(quorum):
    winners = []

    @agent
    class Chair:
        @propose("order-", "id", quorum=quorum, lease="1h")
        def ask(self, order: Order) -> str:
            return "Fill it?"

        @on_decision("order-")
        def note(self, decision: Decision) -> None:
            winners.append(decision.winner)

    return winners


def test_a_vote_decides(fleet_test):
    winners = chair(quorum=3)
    for name, option in {"a": "approve", "b": "reject", "c": "approve", "abstainer": None}.items():
        voter(name, option)
    write(Order(id="a"))
    fleet_test.drain()

    assert winners == ["approve"]
    assert fleet.votes.tally("order-a").counts == {"approve": 2, "reject": 1}


def test_a_tie_stays_open_until_it_is_timed_out(fleet_test):
    winners = chair(quorum=2)
    voter("a", "approve")
    voter("b", "reject")
    write(Order(id="a"))

    fleet_test.drain()
    assert (winners, fleet.votes.tally("order-a").open) == ([], True)
    fleet_test.drain(time_out=True)
    assert (winners, fleet.votes.tally("order-a").open) == ([None], False)


def scales():
    means = []

    @agent
    class Scales:
        @notify
        def weigh(self, order: Order) -> Contribution:
            return Contribution("size", order.size, quiet="1h")

        @on_estimate("size")
        def note(self, estimate: Estimate) -> None:
            means.append(estimate.mean)

    return means


@pytest.mark.parametrize("time_out", [False, True])
def test_an_epoch_settles_once_with_every_contribution_and_again_after_more(fleet_test, time_out):
    means = scales()
    write(Order(id="a", size=10), Order(id="b", size=30))
    fleet_test.drain(time_out=time_out)
    assert means == [20]

    write(Order(id="c", size=50))
    fleet_test.drain(time_out=time_out)
    assert means == [20, 30]


def test_an_epoch_that_was_drained_reads_as_settled(fleet_test):
    scales()
    write(Order(id="a", size=10), Order(id="b", size=30))
    fleet_test.drain()

    estimate = fleet.aggregates.estimate("size")
    assert (estimate.mean, estimate.settled) == (20, True)


def test_a_reducer_folds_each_key_in_order_across_a_crash(fleet_test):
    @agent
    class Adder:
        @reduce("id")
        def add(self, total: Sum | None, order: Order) -> Sum:
            return Sum(id=order.id, sizes=[*(total.sizes if total else []), fleet.step(abs, order.size)])

    fleet_test.crash(after_steps=2)
    write(*(Order(id="ab"[size % 2], size=size) for size in range(6)))

    assert fleet_test.drain() == 7
    assert {each.id: each.sizes for each in fleet.space("work").read_all(Sum)} == {
        "a": [0, 2, 4],
        "b": [1, 3, 5],
    }

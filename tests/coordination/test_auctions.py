import math
import threading

import pytest
from pydantic import BaseModel

from agentspaces_django import Retry, agent, bid, fleet, status, take
from agentspaces_django.exceptions import TaskTimeout
from agentspaces_django.models import Pause
from tests.coordination.agents import apart
from tests.support import until


class Job(BaseModel):
    size: int = 1


def bidder(name, price, work=lambda: None, window="60s", **options):
    @agent(name=name)
    class Bidder:
        @bid(window=window, **options)
        def price(self, job: Job) -> float | None:
            return price(job.size)

        @take(concurrency=1)
        def do(self, job: Job) -> str:
            work()
            return name

    return apart(Bidder)


def winners(*sizes, **options):
    return fleet.gather(fleet.submit_many([Job(size=each) for each in sizes], **options), timeout=20)


def test_the_cheapest_takes_each_entry_with_no_wait_for_the_window(run):
    run(
        bidder("flat", lambda size: 10),
        bidder("metered", lambda size: size),
        bidder("never", lambda size: math.inf),
    )
    assert winners(1, 50, 9, 11, 0) == ["metered", "flat", "metered", "flat", "metered"]


def test_a_tie_goes_to_the_earliest(run):
    first_has_bid = threading.Event()
    late = bidder("a_late", lambda size: first_has_bid.wait(20) and 5)
    run(late, bidder("prompt", lambda size: 5))
    task = fleet.submit(Job())
    until(lambda: "waits" in _why(task))
    first_has_bid.set()
    assert task.result(20) == "prompt"


def _why(task):
    with pytest.raises(TaskTimeout) as caught:
        task.result(0)
    return str(caught.value)


def test_a_silent_bidder_is_waited_for_no_longer_than_the_window(run):
    done = threading.Event()
    run(bidder("silent", lambda size: done.wait(30) and 0), bidder("prompt", lambda size: 5, window="100ms"))
    assert winners(1) == ["prompt"]
    done.set()


def test_a_busy_winner_keeps_what_it_has_won_and_still_bids(run):
    go = threading.Event()
    run(bidder("busy", lambda size: size, lambda: go.wait(30)), bidder("idle", lambda size: 5))
    waiting = fleet.submit_many([Job(), Job()])
    assert winners(9) == ["idle"]
    go.set()
    assert fleet.gather(waiting, timeout=20) == ["busy", "busy"]


def test_the_next_cheapest_follows_a_failure(run):
    def fail():
        raise Retry(after=0)

    run(
        bidder("broken", lambda size: 1, fail), bidder("next", lambda size: 2), bidder("dear", lambda size: 3)
    )
    assert winners(1) == ["next"]


def test_what_a_paused_bidder_had_won_goes_to_the_next(run, settings):
    go = threading.Event()
    run(bidder("cheap", lambda size: 1, lambda: go.wait(30)), bidder("dear", lambda size: 2))
    first, second = fleet.submit_many([Job(), Job()])
    until(lambda: "running" in (first.status(), second.status()))
    waiting = second if first.status() == "running" else first
    Pause.objects.create(group=settings.AGENTSPACES["GROUP"], agent="local/cheap")
    assert waiting.result(20) == "dear"
    assert winners(1) == ["dear"]
    go.set()


def test_entries_from_before_the_bidders_and_named_agents(run):
    cheap, dear = bidder("cheap", lambda size: 1, where="size < 5"), bidder("dear", lambda size: 2)
    early = fleet.submit(Job())
    run(cheap, dear)
    assert early.result(20) == "cheap"
    assert winners(1, to="dear") + winners(7) == ["dear", "dear"]


@pytest.mark.parametrize("cost", [math.nan, -1, "cheap"])
def test_a_bid_that_is_no_cost_is_refused_and_the_auction_goes_on(run, cost):
    run(bidder("odd", lambda size: cost), bidder("sound", lambda size: 5))
    assert winners(1) == ["sound"]
    assert "A bid is a number from 0 up" in status.dead_letters()[0]["reason"]


def test_an_entry_that_all_decline_waits_and_says_why(run):
    run(bidder("never", lambda size: None))
    task = fleet.submit(Job())
    assert until(lambda: "declined" in _why(task))

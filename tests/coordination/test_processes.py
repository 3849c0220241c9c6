"""Every declaration on real `celery` workers, each with two pool processes."""

import json
import os
import signal
from collections import Counter

import psutil
import pytest

from agentspaces_django import fleet, status
from agentspaces_django.exceptions import BallotRefused, TaskTimeout
from agentspaces_django.testing import Call
from tests.coordination.project.entries import (
    Balance,
    Body,
    Deposit,
    Footnote,
    Haul,
    Head,
    Memo,
    Sample,
    Seen,
    Survey,
)
from tests.support import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


@pytest.fixture
def workers(celery):
    """Starts a worker for each list of agents."""

    def workers(*lists):
        env = {"DJANGO_SETTINGS_MODULE": "tests.coordination.project.settings"}
        started = [celery(agents=each, processes=2, env=env, wait=False) for each in lists]
        return [each.wait() for each in started]

    return workers


def seen(by):
    return [each.what for each in fleet.space("results").read_all(Seen) if each.by == f"local/{by}"]


def write(*entries):
    for entry in entries:
        fleet.space("work").write(entry)


def stop(workers):
    """They finish what they hold, so whatever was going to run twice has done so."""
    for each in workers:
        each.process.terminate()
    for each in workers:
        each.stop()


def test_a_reaction_runs_once_per_agent_also_for_what_was_written_while_it_was_down(workers):
    both, alone = workers(["reader", "skimmer"], ["reader"])
    write(*(Memo(number=each) for each in range(200)))
    until(lambda: len(seen("reader")) >= 200 and len(seen("skimmer")) >= 200, 60)
    both.kill()
    write(*(Memo(number=each) for each in range(200, 400)))
    until(lambda: len(seen("reader")) >= 400, 60)
    assert len(seen("skimmer")) == 200

    both.start().wait()
    until(lambda: len(seen("skimmer")) >= 400, 60)
    stop([both, alone])
    assert sorted(seen("reader")) == sorted(seen("skimmer")) == list(range(400))


def test_judges_decide_once_and_for_all_and_replicas_are_one_voter(workers):
    started = workers(["first", "second", "registrar"], ["first", "third", "registrar"])

    def put(name, quorum, *says):
        subject = dict(zip(["first", "second", "third"], says, strict=False))
        fleet.votes.propose(name, "Ship it?", quorum=quorum, subject=subject)

    put("replicas", 2, "approve")
    put("tie", 2, "approve", "reject")
    put("3-0", 3, "approve", "approve", "approve")
    put("2-1", 3, "reject", "approve", "reject")
    unanimous, split = (fleet.votes.decision(each, timeout=60) for each in ("3-0", "2-1"))
    assert (unanimous.winner, unanimous.tally) == ("approve", {"approve": 3, "reject": 0})
    assert split.ballots == {"local/first": "reject", "local/second": "approve", "local/third": "reject"}
    assert split.winner == "reject"

    until(lambda: len(fleet.votes.tally("tie").ballots) == 2 and fleet.votes.tally("replicas").ballots)
    assert fleet.votes.decision("tie", timeout=1) is None
    assert fleet.votes.tally("tie").open
    lonely = fleet.votes.tally("replicas")
    assert (lonely.open, [each.signer for each in lonely.ballots]) == (True, ["local/first"])

    fleet.votes.cast("tie", "reject")
    assert fleet.votes.decision("tie", timeout=60).tally == {"approve": 1, "reject": 2}

    with pytest.raises(BallotRefused, match="is over"):
        fleet.votes.cast("2-1", "approve")
    put("2-1", 3, "approve", "approve", "approve")
    until(lambda: len(seen("registrar")) >= 3)
    stop(started)
    assert fleet.votes.decision("2-1") == split
    assert sorted(each[:2] for each in seen("registrar")) == [
        ["2-1", "reject"],
        ["3-0", "approve"],
        ["tie", "reject"],
    ]


def test_10_and_30_give_20_through_the_tools_and_through_on_estimate(workers, configure, model):
    def script(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        if last["content"] == "Read it.":
            return Call("read_estimate", {"epoch": "guess"})
        return Call("contribute", {"epoch": "guess", "value": int(last["content"])})

    model.script = script
    configure(CAPABILITY_TOOLS={"AGGREGATE": True}, AGGREGATES={"QUIET": "200ms"})
    started = workers(["surveyor", "registrar"], ["surveyor", "registrar"])

    fleet.gather(fleet.submit_many([Survey(prompt="10"), Survey(prompt="30")]), timeout=60)
    read = json.loads(fleet.call(Survey(prompt="Read it."), timeout=60))
    assert (read["mean"], read["count"], read["settled"]) == (20, 2, True)

    fleet.submit_many([Sample(value=10), Sample(value=30)])
    until(lambda: seen("registrar"))
    stop(started)
    assert seen("registrar") == [[20, 2]]


def test_a_join_has_an_early_optional_part_does_without_an_absent_one_and_times_out(workers):
    started = workers(["binder", "hasty_binder"], ["binder", "hasty_binder"])
    write(Head(doc="unfinished"))
    assert until(lambda: seen("hasty_binder")) == [["unfinished", None, ["body"]]]

    docs = [(f"doc {number:03}", number % 2 == 0) for number in range(100)]
    write(*(Footnote(doc=doc) for doc, noted in docs if noted))
    write(*(part(doc=doc) for doc, _ in docs for part in (Head, Body)))
    until(lambda: len(seen("binder")) >= len(docs), 60)
    stop(started)
    assert sorted(map(tuple, seen("binder"))) == docs


def test_10000_elements_over_100_keys_reduce_exactly_while_workers_are_killed(workers):
    steady, doomed = workers(["bank"], ["bank"])

    def balances():
        return fleet.space("results").read_all(Balance)

    def holders(worker):
        return [each["pid"] for each in status.processes() if each["node"] == worker.node and each["takes"]]

    tasks, struck = [], Counter()
    for start in range(0, 10_000, 1000):
        victim = doomed if start % 2000 else steady
        until(lambda victim=victim: sum(map(psutil.pid_exists, victim.pids())) == 2, 60)
        tasks += fleet.submit_many(Deposit(account=n % 100, amount=n) for n in range(start, start + 1000))
        until(lambda victim=victim, last=tasks[-1]: holders(victim) or last.status() == "done", 60)
        if not (pids := holders(victim)):
            continue
        if victim is doomed and not struck["workers"]:
            struck["workers"] += 1
            victim.kill()
            victim.start()
        else:
            struck["processes"] += 1
            os.kill(pids[0], signal.SIGKILL)

    fleet.gather(tasks, timeout=120)
    assert struck["workers"] == 1 and struck["processes"] >= 3
    assert sorted((each.account, each.count, each.total, each.in_order) for each in balances()) == [
        (account, 100, sum(range(account, 10_000, 100)), True) for account in range(100)
    ]


def test_the_cheapest_bidder_wins_and_the_next_takes_over_what_it_held_and_what_waited_for_it(workers):
    cheap, _ = workers(["cheap"], ["fair", "dear"])
    assert fleet.gather(fleet.submit_many([Haul()] * 20), timeout=30) == [1] * 20

    held = fleet.submit_many([Haul(stalls=True)] * 2)  # One for each of its processes.
    until(lambda: all(each.status() == "running" for each in held))
    waiting = fleet.submit_many([Haul()] * 20)
    with pytest.raises(TaskTimeout):
        waiting[0].result(1)
    assert {each.status() for each in waiting} == {"queued"}

    cheap.kill()
    assert fleet.gather(held + waiting, timeout=30) == [2] * 22
    assert fleet.call(Haul(), timeout=30) == 2
    cheap.start().wait()
    assert fleet.call(Haul(), timeout=30) == 1

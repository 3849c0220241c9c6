"""Totals stay exact when replies are lost, writers race, and processes or Redis die."""

import threading
from decimal import Decimal

import pytest
from django.db import DatabaseError
from django.db.models import Sum
from redis.exceptions import ConnectionError

from agentspaces_django import fleet
from agentspaces_django.exceptions import BudgetExceeded
from agentspaces_django.group import connect
from agentspaces_django.models import Price
from agentspaces_django.space.faces import BLOCKING, block, block_each
from agentspaces_django.space.link import BlockingLink
from agentspaces_django.testing import Say, replies
from agentspaces_django.usage import log, rollups, totals
from tests.project.agents import Question
from tests.support import until
from tests.usage.calls import ask, budget, costing, in_redis, spend
from tests.usage.test_budgets import stands


class Billing:
    received, down = [], False

    def record(self, calls):
        if self.down:
            raise OSError("Billing is down")
        self.received += calls


def stored():
    return rollups.rows().filter(tree="").aggregate(calls=Sum("calls"))["calls"] or 0


def test_calls_move_to_the_database_and_leave_redis(tend, monkeypatch):
    monkeypatch.setattr(log, "PAGE", 4)
    for number in range(10):
        spend(10, tree=f"tree-{number % 2}")
    before = fleet.usage(by="tree")
    tend()
    assert (stored(), in_redis("EXISTS", "usage"), fleet.usage(by="tree")) == (10, 0, before)
    spend(10, tree="tree-0")
    assert (fleet.usage().calls, fleet.usage(tree="tree-0").calls) == (11, 6)


def test_a_writer_that_dies_after_its_commit_or_lags_behind_adds_nothing_twice(tend):
    spend(10)
    [page] = block_each(log.pages(block(connect(BLOCKING)), 0))
    assert rollups.add(page)
    assert (in_redis("ZCARD", "usage"), fleet.usage().calls) == (1, 1)
    spend(10)
    tend()
    assert not rollups.add(page)
    assert stored() == fleet.usage().calls == 2


def test_a_call_that_moves_while_it_is_read_counts_once(tend, monkeypatch):
    spend(10)
    read = totals._stored
    monkeypatch.setattr(totals, "_stored", lambda question: tend() or read(question))
    assert fleet.usage().calls == stored() == 1


def test_calls_wait_in_redis_while_the_database_fails(tend, monkeypatch):
    def fail(*args, **kwargs):
        raise DatabaseError("The disk is full")

    spend(10)
    with monkeypatch.context() as broken:
        broken.setattr("django.db.models.QuerySet.bulk_create", fail)
        tend()
    assert stored() == 0
    tend()
    assert stored() == fleet.usage().calls == 1


def test_a_name_that_no_database_would_store_holds_nothing_up(tend):
    spend(10, model="a\0\ud800" + "b" * 500)
    in_redis("ZADD", "usage", 1, "not a record")
    tend()
    assert list(fleet.usage(by="model").breakdown) == ["a??" + "b" * 197]


def test_old_trees_are_pruned_but_stay_in_the_totals(tend):
    spend(10, tree="old")
    tend()
    rollups.rows().update(hour=0)
    rollups.prune()
    assert (fleet.usage(tree="old").calls, fleet.usage().calls) == (0, 1)


def test_redis_is_not_told_whose_a_call_is(tend):
    budget(100, "owner")
    spend(10, model="secret-model", owner="secret-owner")
    assert b"secret" not in in_redis("ZRANGE", "usage", 0, 0)[0]


def test_scripts_whose_replies_are_lost_count_once(monkeypatch):
    row, send = budget(1000), BlockingLink._send
    spend(100)

    async def lossy(self, *command):
        reply = await send(self, *command)
        if command[-1] == b"0":
            raise ConnectionError
        return reply

    monkeypatch.setattr(BlockingLink, "_send", lossy)
    spend(100)
    assert (fleet.usage().calls, stands(row)) == (2, (200, 0))


def test_a_sink_gets_each_call_and_catches_up_after_failing(configure, tend, monkeypatch):
    configure(USAGE={"SINK": f"{__name__}.Billing"})
    monkeypatch.setattr(Billing, "received", [])
    Price.objects.create(model="scripted", input=1)
    spend(10, owner="7")
    tend()
    with monkeypatch.context() as outage:
        outage.setattr(Billing, "down", True)
        spend(20)
        tend()
    assert stored() == 2
    tend()
    tend()
    said = [(each.owner, each.input_tokens, each.cost) for each in Billing.received]
    assert said == [("7", 10, Decimal("0.00001")), ("", 20, Decimal("0.00002"))]
    assert in_redis("EXISTS", "usage") == 0


def test_entries_are_written_for_each_call_if_a_space_is_named(configure, tend):
    configure(USAGE={"METRICS_SPACE": "metrics"})
    Price.objects.create(model="scripted", input="0.1")
    spend(10, 5, agent="local/writer")
    tend()
    [entry] = fleet.space("metrics").read_all(fleet.ModelUsage)
    assert (entry.agent, entry.output_tokens, entry.cost) == ("local/writer", 5, Decimal("0.000001"))


def test_without_workers_a_caller_fills_the_rollups_itself():
    spend(10)
    [record] = in_redis("ZRANGE", "usage", 0, 0)
    in_redis("ZINCRBY", "usage", -60_000_000, record)
    spend(10)
    until(lambda: stored() == 2)


@pytest.mark.slow
def test_calls_made_while_redis_is_down_are_answered_and_counted_later(own_redis, model):
    model.script = lambda request: costing(10, 5)
    ask()
    own_redis.kill()
    ask(), ask()
    own_redis.start().wait()
    until(lambda: in_redis("ZCARD", "usage") == 3)
    assert fleet.usage().total_tokens == 45


@pytest.mark.slow
@pytest.mark.parametrize("limited", [True, False])
def test_a_killed_process_frees_its_reservation_and_leaves_an_estimate(limited, celery, model, tend):
    row = limited and budget(3000)
    model.reply(Say("Never", delay=100))
    worker = celery(agents=["asker"])
    fleet.submit(Question(text="Tides?"))
    until(lambda: model.requests and in_redis("EXISTS", "meters"))
    if row:
        assert stands(row)[1] > 3000
    worker.kill()
    until(lambda: tend() or fleet.usage().calls)
    used = fleet.usage(agent="asker")
    assert (used.calls, used.estimated_calls, used.output_tokens) == (1, 1, 0)
    if row:
        assert stands(row) == (used.input_tokens, 0)
        spend(2900, max_tokens=2000)
        with pytest.raises(BudgetExceeded):
            spend(1, max_tokens=200)


@pytest.mark.slow
def test_totals_equal_the_providers_own_count_after_1000_calls_on_two_workers_with_a_restart(
    own_redis, celery, model
):
    billed, lock = [0, 0, 0], threading.Lock()

    def provider(request):
        say = Say("word " * (len(model.requests) % 7 + 1))
        usage = replies.completion(say, request)["usage"]
        with lock:
            billed[:] = (
                billed[0] + 1,
                billed[1] + usage["prompt_tokens"],
                billed[2] + usage["completion_tokens"],
            )
        return say

    model.script = provider
    Price.objects.create(model="scripted", input="0.15", output="0.6")
    row, first, _ = budget(10**9), celery(agents=["asker"]), celery(agents=["asker"])
    tasks = fleet.submit_many(Question(text=f"Question {number}") for number in range(700))
    until(lambda: billed[0] > 200, 60)
    first.stop()
    celery(agents=["asker"])
    tasks += fleet.submit_many(Question(text=f"Question {number}") for number in range(300))
    fleet.gather(tasks, timeout=90)
    own_redis.kill()
    own_redis.start().wait()

    for _ in ("wherever they are", "in the database"):
        used = fleet.usage()
        assert [used.calls, used.input_tokens, used.output_tokens] == billed
        assert (used.calls, used.estimated_calls) == (1000, 0)
        assert used.cost == (billed[1] * Decimal("0.15") + billed[2] * Decimal("0.6")) / 10**6
        until(lambda: stored() == 1000, 60)
    assert stands(row) == (used.total_tokens, 0)

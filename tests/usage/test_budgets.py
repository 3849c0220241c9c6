"""Budgets and rate limits."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import redis
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import BudgetExceeded, TaskFailed
from agentspaces_django.group import connect
from agentspaces_django.models import Budget, Price
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.testing import Call, HttpError, Say
from agentspaces_django.usage import chores, meter, periods, standing
from tests.support import until
from tests.usage.calls import ask, budget, costing, reserved, spend


class Job(BaseModel):
    calls: int = 1


def parked():
    return [each.id for each in block(standing.parked(block(connect(BLOCKING))))[1]]


def stands(row):
    [found] = block(standing.standings(block(connect(BLOCKING)), [row]))
    return found.spent, found.held


@pytest.fixture
def writer(run, model, quick_chores):
    """Each of its calls uses 100 tokens. It answers with its attempt."""

    @agent
    class Writer:
        @take(attempts=1)
        def write(self, job: Job) -> int:
            for number in range(job.calls):
                fleet.chat(f"Part {number}", max_tokens=90)
            return current_take().attempt

    model.script = lambda request: costing(10, 90)
    return lambda: run(Writer)


@pytest.mark.parametrize(("unit", "served"), [("tokens", False), ("money", False), ("money", True)])
@pytest.mark.live_model
def test_twenty_racing_calls_respect_one_budget(unit, served, serve, model):
    Price.objects.create(model="scripted", input=1000, output=1000)
    row, start = budget(550 if unit == "tokens" else "0.55", unit=unit), threading.Barrier(20)
    if served:
        serve()
    model.script = lambda request: time.sleep(0.02) or costing(10, 90)

    def race(_):
        start.wait()
        try:
            return bool(ask(max_tokens=90))
        except BudgetExceeded:
            return False

    with ThreadPoolExecutor(20) as pool:
        assert sum(pool.map(race, range(20))) == len(model.requests) == 5
    row.refresh_from_db()
    assert stands(row) == (fleet.usage().total_tokens if unit == "tokens" else fleet.usage().cost, 0)


def test_calls_with_no_output_limit_take_the_last_of_a_budget_one_at_a_time(model):
    budget(250)
    model.script = lambda request: time.sleep(0.02) or costing(10, 90)
    with ThreadPoolExecutor(10) as pool:
        errors = [each.exception() for each in [pool.submit(ask) for _ in range(10)]]
    assert [type(each) for each in errors if each] == [BudgetExceeded] * 7


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.live_model
def test_twenty_racing_calls_with_no_limit_overrun_by_less_than_one_reply(served, serve, model):
    budget(22_000)
    if served:
        serve()
    model.script = lambda request: time.sleep(0.02) or costing(10, 4000)
    with ThreadPoolExecutor(20) as pool:
        errors = [each.exception() for each in [pool.submit(ask) for _ in range(20)]]
    assert [type(each) for each in errors if each] == [BudgetExceeded] * 14
    assert fleet.usage().total_tokens == 6 * 4010


def test_a_new_budget_counts_what_its_period_has_already_used(tend):
    spend(60)
    tend()
    spend(40)
    row = budget(100)
    with pytest.raises(BudgetExceeded, match=r"100 tokens a day for the group\. It starts afresh") as raised:
        ask()
    assert 0 < raised.value.retry_after <= 25 * 3600
    Budget.objects.filter(pk=row.pk).update(amount=200)
    spend(50)


def test_a_budget_outlives_the_loss_of_redis(own_redis, tend):
    budget(100)
    spend(100)
    tend()
    with redis.Redis.from_url(own_redis.url) as client:
        client.flushall()
    with pytest.raises(BudgetExceeded):
        spend(1)


def test_budgets_bind_only_their_subjects_and_an_own_one_replaces_the_one_for_each():
    budget(100, "owner")
    budget(300, "owner", "rich")
    budget(100, "agent", "local/writer")
    for who in ({"owner": "a"}, {"owner": "b"}, {"agent": "local/writer"}):
        spend(100, **who)
        with pytest.raises(BudgetExceeded):
            spend(1, **who)
    for who in ({"owner": "rich"}, {"agent": "local/reader"}, {}):
        spend(100, **who)
        spend(100, **who)


def test_a_refused_or_failed_call_keeps_nothing_reserved(model, user):
    row, _ = budget(1000), budget(0, "owner")
    model.reply(HttpError(400), Say(break_after=0))
    with pytest.raises(openai.BadRequestError):
        ask()
    with pytest.raises(BudgetExceeded), fleet.charged_to(user):
        ask()
    with pytest.raises(openai.APIConnectionError):
        fleet.openai(max_retries=0).chat.completions.create(model="scripted", messages=[])
    assert stands(row) == (0, 0)


def test_a_call_waits_only_so_long_for_others_to_settle(configure):
    configure(USAGE={"MAX_WAIT": "50ms"})
    budget(100)
    first = reserved(max_tokens=60)
    with pytest.raises(BudgetExceeded, match="calls in flight hold the rest"):
        reserved(max_tokens=60)
    block(first.settle(BLOCKING))
    spend(1, max_tokens=60)


def test_a_model_with_no_price_is_refused_under_a_money_budget(writer, model):
    budget(100, unit="money")
    with pytest.raises(BudgetExceeded, match="'scripted' has no price") as raised:
        ask()
    assert raised.value.retry_after is None
    writer()
    with pytest.raises(TaskFailed, match="has no price"):
        fleet.call(Job(), timeout=20)
    assert model.requests == []


def test_a_task_parks_visibly_and_resumes_when_the_budget_is_raised(writer, model, staff):
    row = budget(250)
    writer()
    task = fleet.submit(Job(calls=4))
    assert until(parked) == [task.id]
    console, operator = (
        "/admin/agentspaces_django/fleet/",
        staff("view_fleet", "view_usagerollup", "read_payloads"),
    )
    for path in ("usage/", f"tasks/{task.id}/"):
        until(lambda path=path: "what is left of the budget of 250" in operator.get(console + path).text)
    until(lambda: "1 task is parked" in staff("view_fleet").get(console).text)
    assert len(model.requests) == 2
    row.amount = 1000
    row.save()
    assert task.result(20) == 1
    assert (len(model.requests), parked()) == (4, [])


@pytest.mark.live_model
def test_through_the_model_service_a_call_counts_once_for_its_caller_and_parks_it(
    serve, model, user, quick_chores
):
    @agent
    class Writer:
        @take(attempts=1)
        def write(self, job: Job) -> int:
            for number in range(job.calls):
                fleet.chat(f"Part {number}", max_tokens=90)
            return current_take().attempt

    model.script = lambda request: costing(10, 90)
    row = budget(250, "owner")
    serve(Writer)
    task = fleet.submit(Job(calls=3), owner=user)
    assert until(parked) == [task.id]
    row.delete()
    assert task.result(20) == 1
    parts = fleet.usage(by=["agent", "owner", "tree"]).breakdown
    assert {key: each.calls for key, each in parts.items()} == {("local/writer", str(user.pk), task.id): 3}
    assert fleet.usage().calls == len(model.requests) == 3


def test_a_parked_task_wakes_when_the_period_turns(writer, model, monkeypatch):
    first, turn, bounds = int(time.time()) - 86400, time.time() + 3600, periods.bounds

    def day(period, at):
        if period != "day":
            return bounds(period, at)
        return (first, turn) if at < turn else (first + 2 * 86400, turn + 86400)

    monkeypatch.setattr(periods, "bounds", day)
    monkeypatch.setattr(chores, "tend", lambda group: asyncio.sleep(0))  # So only the turn can wake it.
    budget(200)
    writer()
    fleet.call(Job(), timeout=20)
    turn = time.time() + 0.7
    assert fleet.call(Job(), timeout=20) == 1
    assert time.time() >= turn


def test_a_task_tree_that_has_spent_its_budget_fails_and_others_do_not(writer, model):
    budget(250, "tree", period="total")
    writer()
    with pytest.raises(TaskFailed, match="250 tokens in total for each task tree"):
        fleet.call(Job(calls=5), timeout=20)
    assert len(model.requests) == 2
    assert fleet.call(Job(calls=2), timeout=20) == 1


def test_a_refusal_inside_a_tool_or_wrapped_by_a_framework_parks_the_task(run, model):
    @agent
    class Planner:
        @take(attempts=1)
        def plan(self, job: Job) -> str:
            def research() -> str:
                """Asks another model."""
                return fleet.chat("Details", max_tokens=5000).text

            try:
                return fleet.chat("Plan", tools=[research]).text
            except Exception as error:
                raise RuntimeError("The framework failed") from error

    budget(1000)
    model.reply(Call("research"))
    run(Planner)
    task = fleet.submit(Job())
    assert until(parked) == [task.id]
    task.cancel()
    assert parked() == []


@pytest.mark.parametrize("limit", [{"RPM": 2}, {"TPM": 260}])
def test_throttled_tasks_wait_without_spending_attempts(limit, writer, model, limits, monkeypatch):
    monkeypatch.setattr(meter, "MINUTE", 0.3)
    limits(**limit)
    writer()
    started = time.monotonic()
    assert fleet.gather(fleet.submit_many([Job()] * 5), timeout=20) == [1] * 5
    assert time.monotonic() - started > 0.6


def test_a_direct_caller_is_told_when_the_rate_will_allow_it(limits, configure, model):
    limits(RPM=2)
    configure(USAGE={"MAX_WAIT": 0})
    model.script = lambda request: "Yes"
    ask(), ask()
    with pytest.raises(BudgetExceeded, match="RPM or TPM") as raised:
        ask()
    assert 30 < raised.value.retry_after <= 61


def test_tpm_gives_back_what_a_call_did_not_use_and_admits_an_oversized_call_alone(limits, configure):
    limits(TPM=1000)
    configure(USAGE={"MAX_WAIT": 0})
    spend(10, max_tokens=5000)
    for _ in range(5):
        spend(10, max_tokens=900)
    spend(900)
    with pytest.raises(BudgetExceeded):
        spend(10, max_tokens=100)

import asyncio
import os
import subprocess
import sys
import threading

import pytest
from django.contrib.auth.models import AnonymousUser
from pydantic import BaseModel

from agentspaces_django import Fail, agent, current_take, fleet, take
from agentspaces_django.agents.registry import registry
from agentspaces_django.exceptions import (
    InvalidInput,
    KeyConflict,
    TaskCancelled,
    TaskExpired,
    TaskFailed,
    TaskLost,
    TaskTimeout,
)
from agentspaces_django.space import entries
from tests.support import until


class Sum(BaseModel):
    n: int


class Total(BaseModel):
    n: int


class Basket(BaseModel):
    fruit: set[str]


@pytest.fixture
def doubler():
    @agent
    class Doubler:
        @take
        async def double(self, job: Sum) -> Total:
            if job.n < 0:
                raise Fail("negative")
            return Total(n=job.n * 2)

    return Doubler


def test_results_reach_their_own_callers(run, doubler):
    tasks = fleet.submit_many(Sum(n=n) for n in range(450))
    assert tasks[0].status() == "queued"
    run(doubler)
    assert [each.n for each in fleet.gather(tasks, 20)] == list(range(0, 900, 2))
    assert fleet.task(tasks[1].id).result(0) == Total(n=2)
    assert fleet.gather([tasks[1], tasks[1]]) == [Total(n=2)] * 2
    assert fleet.gather(fleet.submit_many([])) == []
    assert tasks[0].status() == "done"
    assert not tasks[0].cancel()


async def test_async_twins(run, doubler):
    doomed = await fleet.asubmit(Sum(n=1))
    assert await doomed.acancel()
    assert await doomed.astatus() == "cancelled"
    await asyncio.to_thread(run, doubler)
    totals = await asyncio.gather(*(fleet.acall(Sum(n=n), 20) for n in range(50)))
    assert totals == await fleet.agather(await fleet.asubmit_many(Sum(n=n) for n in range(50)), 20)
    task = await fleet.asubmit(Sum(n=4))
    assert [event.type async for event in task.aevents(timeout=20)] == ["started", "result"]
    assert await task.aresult() == totals[4] == Total(n=8)


def test_gather_raises_or_returns_errors(run, doubler):
    cancelled, expired = fleet.submit(Sum(n=1)), fleet.submit(Sum(n=1), lease="1ms")
    cancelled.cancel()
    until(lambda: expired.status() == "expired")
    run(doubler)
    tasks = [*fleet.submit_many([Sum(n=1), Sum(n=-1)]), cancelled, expired, fleet.task("0" * 32)]
    found = fleet.gather(tasks, 20, return_exceptions=True)
    assert list(map(type, found)) == [Total, TaskFailed, TaskCancelled, TaskExpired, TaskLost]
    with pytest.raises(TaskFailed, match="negative"):
        fleet.gather(tasks[:2], 20)


def test_a_key_names_one_task_for_each_owner(run, doubler, user):
    run(doubler)
    first = fleet.submit(Sum(n=1), key="k", owner=user)
    assert fleet.call(Sum(n=1), 20, key="k", owner=user.pk) == Total(n=2)
    assert fleet.submit({"n": 1}, type="Sum", key="k", owner=user) == first
    with pytest.raises(KeyConflict, match=first.id):
        fleet.submit(Sum(n=2), key="k", owner=user)
    assert fleet.call(Sum(n=2), 20, key="k") == Total(n=4)
    assert fleet.space("work").read_all(Total) == [Total(n=2), Total(n=4)]


def test_a_keyed_set_is_the_same_input_in_every_process():
    fruit = ["apple", "fig", "kiwi", "lime", "pear", "plum", "sloe", "yuzu"]
    code = (
        "import django; django.setup(); from tests.tasks.test_tasks import Basket, fleet;"
        f"print(fleet.submit(Basket(fruit={fruit}), space='work', key='k').id)"
    )
    task = fleet.submit(Basket(fruit=fruit), space="work", key="k")
    env = {**os.environ, "PYTHONHASHSEED": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip() == task.id


def test_to_picks_the_agent(run):
    class Base:
        @take
        def sign(self, job: Sum) -> str:
            return current_take().agent

    @agent
    class Left(Base):
        pass

    @agent
    class Right(Base):
        pass

    run(Left, Right)
    assert fleet.gather(fleet.submit_many([Sum(n=1)] * 20, to="left"), 20) == ["local/left"] * 20
    assert fleet.call({"n": 1}, 20, to="local/right") == "local/right"


def test_a_caller_without_the_classes_sends_and_gets_dicts(run, doubler, declared, monkeypatch):
    run(doubler)
    declared.clear()
    registry.cache_clear()
    task = fleet.submit({"n": 2}, to="doubler")
    until(lambda: task.status() == "done")
    monkeypatch.delitem(globals(), "Total")
    monkeypatch.delitem(entries._known, "Total")
    assert task.result() == {"n": 4}


@pytest.mark.parametrize(
    ("entry", "options", "cause"),
    [
        ("text", {}, "pydantic model or a dataclass"),
        ({"n": 1}, {}, "add to= or type="),
        ({"n": "x"}, {"to": "doubler"}, "not a valid Sum: n"),
        ({"n": object()}, {"to": "doubler"}, "cannot be stored as JSON"),
        ({"n": 1}, {"type": "Summ"}, "Did you mean 'Sum'"),
        (Total(n=1), {}, "No agent takes Total"),
        (Total(n=1), {"to": "doubler"}, "It takes Sum in 'work'"),
        (Sum(n=1), {"to": "dubler"}, "Did you mean 'doubler'"),
        (Sum(n=1), {"to": ""}, "to=''"),
        (Sum(n=1), {"type": "Total"}, "type='Total'"),
        (Sum(n=1), {"space": "nowhere"}, "no space 'nowhere'"),
        (Sum(n=1), {"lease": "-1s"}, "lease='-1s'"),
        (Sum(n=1), {"timeout": "soon"}, "timeout='soon'"),
        (Sum(n=1), {"key": ""}, "key=''"),
        (Sum(n=1), {"owner": AnonymousUser()}, "not anonymous"),
        (Sum(n=1), {"tags": {f"t{n}": n for n in range(65)}}, "limit of 64"),
    ],
)
def test_bad_input_is_refused_with_its_cause(doubler, entry, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        fleet.call(entry, **{"timeout": 0, **options})
    assert fleet.space("work").read(Sum) is None


def test_one_bad_entry_stops_the_whole_of_submit_many(doubler):
    with pytest.raises(InvalidInput):
        fleet.submit_many([*[Sum(n=1)] * 300, Sum.model_construct(n="x")])
    assert fleet.space("work").read(Sum) is None


def test_gather_wants_a_list_of_tasks(doubler):
    task = fleet.submit(Sum(n=1))
    for wrong in (task, task.id):
        with pytest.raises(InvalidInput, match="list of tasks"):
            fleet.gather(wrong)


def test_a_timeout_says_who_could_take_the_task(run):
    finish = threading.Event()

    @agent
    class Picky:
        @take(where="n > 0", concurrency=1)
        def work(self, job: Sum):
            return finish.wait(20)

    first = fleet.submit(Sum(n=1))
    with pytest.raises(TaskTimeout, match="No live agent takes Sum in space 'work'"):
        first.result("10ms")
    run(Picky)
    until(lambda: first.status() == "running")
    with pytest.raises(TaskTimeout, match="running in local/picky"):
        first.result(0)
    with pytest.raises(TaskTimeout, match=r"queued\. Live agents that take Sum: local/picky"):
        fleet.call(Sum(n=2), 0)
    with pytest.raises(TaskTimeout, match="rule out local/picky"):
        fleet.call(Sum(n=0), 0)
    finish.set()
    assert first.result(20) is True

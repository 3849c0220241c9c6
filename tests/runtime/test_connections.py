import asyncio
import multiprocessing
import sys
import time

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth import get_user_model
from django.db import connection, connections, transaction
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take
from agentspaces_django.group import prepare
from agentspaces_django.space.faces import BLOCKING, block
from tests.support import until


class Outer(BaseModel):
    pass


class Inner(BaseModel):
    n: int = 0


class Echoing:
    @take
    async def inner(self, job: Inner):
        return job.n


def query():
    get_user_model().objects.exists()
    return connections["default"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_connection_is_held_neither_through_a_wait_nor_after_the_handler(run, is_async):
    used = []

    def outer(self, job: Outer):
        used.append(query())
        fleet.call(Inner(), 20)
        query()

    async def aouter(self, job: Outer):
        used.append(await sync_to_async(query)())
        await fleet.acall(Inner(), 20)
        await sync_to_async(query)()

    @agent
    class Waiter:
        work = take(aouter if is_async else outer)

    run(Waiter)

    @agent
    class Absent(Echoing):
        pass

    task = fleet.submit(Outer())
    child = fleet.space("work").take(Inner, timeout=20)
    until(lambda: used[0].connection is None)
    child.complete()
    task.result(20)
    assert used[0].connection is None


def test_a_transaction_and_an_open_cursor_survive_a_wait(run, make_user):
    pks = [make_user().pk for _ in range(3)]

    @agent
    class Waiter(Echoing):
        @take(attempts=1)
        def outer(self, job: Outer):
            users = get_user_model().objects.filter(pk__in=pks).order_by("pk")
            found = [fleet.call(Inner(n=each.pk), 20) for each in users.iterator(chunk_size=1)]
            with transaction.atomic():
                before = connection.connection
                fleet.call(Inner(), 20)
                assert query().connection is before
            return found

    run(Waiter)
    assert fleet.call(Outer(), 20) == pks


def test_calls_work_on_one_event_loop_after_another(run):
    run(agent(Echoing))

    async def abandon():
        asyncio.get_running_loop().unfinished = asyncio.create_task(fleet.acall(Inner(), 20))
        await asyncio.sleep(0)

    for n in range(3):
        asyncio.run(abandon())
        assert asyncio.run(fleet.acall(Inner(n=n), 20)) == n


def test_a_forked_child_and_its_parent_each_get_their_own_replies(run):
    run(agent(Echoing))

    def ask(first):
        for n in range(first, first + 50):
            assert fleet.call(Inner(n=n), 20) == asyncio.run(fleet.acall(Inner(n=n), 20)) == n

    ask(0)
    child = multiprocessing.get_context("fork").Process(target=ask, args=[1000], daemon=True)
    child.start()
    ask(2000)
    child.join(30)
    assert child.exitcode == 0
    ask(3000)


def test_a_fork_waits_for_a_background_query_to_end(run, monkeypatch):
    steps = []

    def slow_query():
        if not steps:
            steps.append("began")
            time.sleep(0.3)
            steps.append("ended")

    monkeypatch.setattr("agentspaces_django.runtime.outbox.relay", slow_query)
    run(agent(Echoing))
    until(lambda: steps)
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(len(steps)), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 2


def test_async_code_in_a_forked_child_can_read_the_rules():
    def read_rules():
        block(prepare(BLOCKING)).blocking.keyring.expire()
        asyncio.run(fleet.aagents())

    read_rules()
    child = multiprocessing.get_context("fork").Process(target=read_rules, daemon=True)
    child.start()
    child.join(8)
    child.kill()
    assert child.exitcode == 0

from contextlib import suppress

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take
from agentspaces_django.exceptions import KeyConflict, NotCommitted, TaskLost
from agentspaces_django.runtime import outbox
from tests.support import until


class Order(BaseModel):
    text: str


@pytest.fixture(autouse=True)
def clerk(declared):
    @agent
    class Clerk:
        @take
        def file(self, order: Order) -> int:
            return len(order.text)

    return Clerk


def waiting():
    return [each.text for each in fleet.space("work").read_all(Order)]


def test_entries_are_sent_on_commit_in_order():
    large = "x" * 600_000
    with transaction.atomic():
        task = fleet.submit(Order(text="a"))
        fleet.space("work").write(Order(text=large))
        async_to_sync(fleet.asubmit)(Order(text="c"))
        assert task.status() == "queued"
        assert waiting() == []
    assert waiting() == ["a", large, "c"]
    assert outbox.count() == 0


def test_a_rollback_drops_only_what_it_covers():
    with transaction.atomic():
        fleet.submit(Order(text="before"))
        with suppress(ZeroDivisionError), transaction.atomic():
            dropped = fleet.submit(Order(text="dropped"), key="k")
            raise ZeroDivisionError
        with pytest.raises(TaskLost):
            dropped.result(0)
        fleet.submit(Order(text="after"), key="k")
    with transaction.atomic():
        fleet.submit(Order(text="never"))
        transaction.set_rollback(True)
    assert waiting() == ["before", "after"]
    assert outbox.count() == 0


def test_waiting_before_the_commit_raises_but_call_works(run, clerk):
    run(clerk)
    with transaction.atomic():
        task = fleet.submit(Order(text="a"))
        for wait in (task.result, lambda: list(task.events()), async_to_sync(task.aresult)):
            with pytest.raises(NotCommitted):
                wait()
        assert fleet.call(Order(text="now"), 20) == 3
    assert task.result(20) == 1


def test_keys_hold_inside_a_transaction():
    sent = fleet.submit(Order(text="a"), key="sent")
    with transaction.atomic():
        assert fleet.submit(Order(text="a"), key="sent") == sent
        assert fleet.submit(Order(text="b"), key="new") == fleet.submit(Order(text="b"), key="new")
        for key in ("sent", "new"):
            with pytest.raises(KeyConflict):
                fleet.submit(Order(text="other"), key=key)
    assert waiting() == ["a", "b"]


def test_a_task_cancelled_before_the_commit_never_runs():
    with transaction.atomic():
        task = fleet.submit(Order(text="a"))
        assert task.cancel()
    assert task.status() == "cancelled"
    assert waiting() == []


def test_a_commit_while_redis_is_down_tries_it_once_and_is_sent_later(
    own_redis, run, clerk, caplog, monkeypatch
):
    monkeypatch.setattr("agentspaces_django.space.link.PATIENCE", 0.1)
    monkeypatch.setattr(outbox, "OVERDUE", outbox.OVERDUE * 0)
    own_redis.kill()
    with transaction.atomic():
        tasks = [fleet.submit(Order(text="x" * size), key=size) for size in (1, 2, 100_000)]
    assert outbox.count() == 3
    assert caplog.text.count("stay in the outbox") == 1
    own_redis.start().wait()
    assert tasks[0].status() == "queued"
    with transaction.atomic():
        fleet.submit(Order(text="later"))
    assert waiting() == ["later"]
    run(clerk)
    assert fleet.gather(tasks, 20) == [1, 2, 100_000]
    until(lambda: outbox.count() == 0)

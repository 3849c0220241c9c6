"""Dead letters, run again."""

import threading

import pytest
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, status, take
from agentspaces_django.exceptions import Fail, TaskFailed, TaskLost
from tests.support import text_of, until


class Order(BaseModel):
    text: str = ""
    size: int = 1


class Part(BaseModel):
    pass


@pytest.fixture
def mended():
    return threading.Event()


@pytest.fixture
def clerk(mended):
    """Makes an agent that asks the model, and then fails until it is mended."""

    def clerk(**options):
        @agent
        class Clerk:
            @take(result_space=None, **options)
            def file(self, order: Order):
                said = fleet.chat("Go on", stream=True).text
                fleet.step(str, "The reply has been used")
                if not mended.is_set():
                    raise Fail("No ink")
                return [said, len(order.text), current_take().attempt]

        return Clerk

    return clerk


def dead(entry, **options):
    task = fleet.submit(entry, **options)
    with pytest.raises(TaskFailed):
        task.result(20)
    return task


def lifetimes(redis, task):
    """Seconds to live, by kind of key, of what Redis has for a task."""
    return {key.decode().split(":")[-2]: redis.ttl(key) for key in redis.keys(f"*:{task.id}")}


@pytest.mark.parametrize(("fresh", "said"), [(False, "one two"), (True, "three four")])
def test_a_retry_resumes_unless_it_is_fresh(run, clerk, mended, model, fresh, said):
    run(clerk())
    model.reply("one two", "three four")
    task = dead(Order())
    last = list(task.events())[-1]

    mended.set()
    assert task.retry(fresh=fresh)

    events = list(task.events(timeout=20))
    assert (task.result(), len(model.requests)) == ([said, 0, 2], 1 + fresh)
    assert text_of(events) == text_of(task.events(last.cursor)) == said
    types = [event.type for event in events if event.type != "token"]
    assert (last.type, types) == ("failed", ["started", "restarted", "started", "result"])
    assert status.dead_letters() == []


async def test_only_a_dead_letter_is_retried():
    task = await fleet.asubmit(Order(), space="work")
    assert not await task.aretry()
    await task.acancel()
    assert not await task.aretry()
    assert await task.astatus() == "cancelled"
    with pytest.raises(TaskLost):
        await fleet.task("0" * 32).aretry()


def test_a_retry_has_all_its_attempts_again(run, monkeypatch):
    monkeypatch.setattr("agentspaces_django.runtime.attempt.FIRST_BACKOFF", 0)
    attempts = []

    @agent
    class Clumsy:
        @take(attempts=2)
        def drop(self, order: Order):
            attempts.append(current_take().attempt)
            raise ValueError(f"Dropped {attempts[-1]}")

    run(Clumsy)
    task = dead(Order())
    task.retry()

    with pytest.raises(TaskFailed, match="Dropped 4"):
        task.result(20)
    assert attempts == [1, 2, 3, 4]
    assert [event.type for event in task.events()].count("failed") == 1


@pytest.mark.parametrize("where", ["size > 0", "size >= 1"], ids=["the same", "changed"])
def test_a_retry_reaches_a_handler_with_a_filter(run, clerk, mended, model, where):
    model.script = lambda request: "Filed"
    worker = run(clerk(where="size > 0"))
    task = dead(Order())
    worker.drain(0)
    worker.join()
    mended.set()
    run(clerk(where=where))
    fleet.call(Order(), timeout=20)  # The filter has now passed the dead letter's place.

    task.retry()

    assert task.result(5) == ["Filed", 0, 2]
    assert [event.attempt for event in task.events() if event.type == "started"] == [1, 2]


def test_all_is_kept_while_a_retry_waits_and_then_as_long_as_any_result(
    configure, run, clerk, mended, model, shared_redis
):
    configure(RETENTION={"RESULTS": 1000, "DEAD_LETTERS": 5000})
    model.script, redis = lambda request: "Filed", shared_redis.client
    worker = run(clerk())
    blobs = set(redis.keys("*blob:*"))
    task = dead(Order(text="x" * 3_000_000))
    [blob] = set(redis.keys("*blob:*")) - blobs
    assert min(*lifetimes(redis, task).values(), redis.ttl(blob)) > 4000
    worker.drain(0)
    worker.join()

    task.retry()
    assert (lifetimes(redis, task), redis.ttl(blob)) == (dict.fromkeys("rejv", -1), -1)

    mended.set()
    run(clerk())
    assert task.result(20) == ["Filed", 3_000_000, 2]
    kept = lifetimes(redis, task) | {"blob": redis.ttl(blob)}
    assert kept.keys() == {"r", "e", "v", "blob"}
    assert all(900 < each <= 1000 for each in kept.values())


def test_a_dead_letter_past_its_lease_stays_one(run, clerk, model):
    model.script = lambda request: "Filed"
    run(clerk())
    task = dead(Order(), lease=2)
    later = fleet.submit(Part(), space="work", lease=2)
    until(lambda: later.status() == "expired")

    assert not task.retry()
    assert task.status() == "failed"


@pytest.fixture
def family(run, mended):
    """A parent with a sound child, and with one that has a child of its own that fails until it is mended."""
    runs = []

    @agent
    class Assembler:
        @take(attempts=1, result_space=None)
        def assemble(self, order: Order):
            runs.append(order.text)
            current_take().emit(order.text)
            if order.text == "parent":
                return [fleet.call(Order(text=text), timeout=20) for text in ("sound", "child")]
            if order.text == "child":
                return fleet.call(Order(text="grandchild"), timeout=20)
            if order.text == "grandchild" and not mended.is_set():
                raise Fail("No screws")
            return order.text

    run(Assembler)
    return runs


def test_failed_descendants_are_retried_when_the_parent_asks_again(family, mended):
    task = dead(Order(text="parent"))
    child = next(event.task for event in task.events(children=True) if event.data == "child")
    assert len(status.dead_letters()) == 3

    mended.set()
    task.retry()

    endings = {event.task: event.type for event in task.events(children=True, timeout=20)}
    assert task.result() == ["sound", "grandchild"]
    assert family[4:] == ["parent", "child", "grandchild"]
    assert status.dead_letters() == []
    assert list(endings.values()) == ["result"] * 4
    under_child = [event.data for event in fleet.task(child).events(children=True) if event.type == "result"]
    assert under_child == ["grandchild"] * 2


def test_a_watcher_that_a_retry_overtakes_follows_it(run, clerk, mended, model):
    model.script = lambda request: "Filed"
    run(clerk())
    task = dead(Order())
    events = task.events(timeout=20)
    next(events)  # It has now fetched the failure too.

    mended.set()
    task.retry()
    task.result(20)

    assert [each.type for each in events if each.type in ("failed", "result")] == ["result"]

import asyncio
import threading
import time

import pytest
from pydantic import BaseModel

from agentspaces_django import Fail, Retry, agent, current_take, fleet, signals, take
from agentspaces_django.exceptions import LeaseLost, TaskCancelled, TaskFailed
from agentspaces_django.space.store import Store
from agentspaces_django.space.verdicts import TAKE
from tests.support import text_of, until


class Job(BaseModel):
    n: int = 0


class Done(BaseModel):
    n: int


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("agentspaces_django.runtime.attempt.FIRST_BACKOFF", 0.001)


@pytest.fixture
def serve(run):
    """Runs one function, def or async def, as the handler of Job."""

    def serve(function, **options):
        function.__annotations__ = {"job": Job}
        return run(agent(type("Server", (), {"work": take(**options)(staticmethod(function))})))

    return serve


def test_an_exception_is_retried_under_the_same_idempotency_key(serve):
    seen = []

    def work(job):
        seen.append((current_take().attempt, current_take().idempotency_key))
        current_take().emit_token(f"try {len(seen)}")
        return Done(n=1 // (len(seen) // 3))

    serve(work)
    task = fleet.submit(Job())
    assert task.result(20) == Done(n=1)
    assert seen == [(1, task.id), (2, task.id), (3, task.id)]
    assert text_of(task.events()) == "try 3"


@pytest.mark.parametrize("error", [ValueError, SystemExit, asyncio.CancelledError, StopAsyncIteration])
@pytest.mark.parametrize("is_async", [False, True])
def test_any_exception_ends_as_a_dead_letter(serve, error, is_async):
    def work(job):
        raise error("private \ud800")

    async def awork(job):
        work(job)

    serve(awork if is_async else work, attempts=1)
    task = fleet.submit(Job())
    with pytest.raises(TaskFailed, match=f"{error.__name__}: private") as caught:
        task.result(20)
    assert "in work" in caught.value.traceback
    assert task.status() == "failed"
    assert list(task.events())[-1].data == {"reason": f"it raised {error.__name__}"}


def test_fail_ends_at_once_and_retry_spends_attempts(serve):
    def work(job):
        raise Retry(after=0) if job.n else Fail("no such account")

    serve(work, attempts=5)
    with pytest.raises(TaskFailed, match=r"attempt 1.*no such account"):
        fleet.call(Job(n=0), 20)
    with pytest.raises(TaskFailed, match="attempt 5"):
        fleet.call(Job(n=1), 20)


def test_a_task_that_waits_to_retry_holds_up_no_other(serve):
    runs = []

    def work(job):
        runs.append(job.n)
        if job.n:
            raise Retry(after="1h")

    serve(work, concurrency=1)
    later = fleet.submit(Job(n=1))
    fleet.call(Job(n=0), 20)
    assert (runs, later.status()) == ([1, 0], "queued")
    assert later.cancel()


@pytest.mark.parametrize("is_async", [False, True])
def test_concurrency_is_reached_and_not_passed(serve, is_async):
    inside, peaks, together = set(), [], threading.Barrier(3, timeout=20)

    def work(job):
        inside.add(job.n)
        together.wait()
        peaks.append(len(inside))
        time.sleep(0.01)
        inside.remove(job.n)

    async def awork(job):
        await asyncio.to_thread(work, job)

    serve(awork if is_async else work, concurrency=3)
    fleet.gather(fleet.submit_many(Job(n=n) for n in range(18)), 20)
    assert max(peaks) == 3


def test_a_hung_handler_loses_its_slot_and_all_it_sends(serve):
    wake, refused = threading.Event(), []

    def work(job):
        held = current_take()
        if held.attempt == 1:
            wake.wait(20)
            for act in (held.renew, lambda: held.emit(1), lambda: fleet.space("work").write(Done(n=0))):
                with pytest.raises(LeaseLost):
                    act()
                refused.append(act)
        return Done(n=held.attempt)

    serve(work, lease="500ms", concurrency=1)
    assert fleet.call(Job(), 20) == Done(n=2)
    wake.set()
    until(lambda: len(refused) == 3)
    assert fleet.space("work").read_all(Done) == [Done(n=2)]


def test_redis_fences_a_holder_that_has_not_heard_of_its_loss(serve, monkeypatch):
    monkeypatch.setattr("agentspaces_django.runtime.ledger.Ledger._hear", lambda self, note: None)
    lost, refused = threading.Event(), []

    def work(job):
        fleet.task(current_take().id).cancel()
        with pytest.raises(LeaseLost, match="cancelled"):
            fleet.submit(Job(n=1))
        refused.append(job.n)
        current_take().emit_token("late")
        return Done(n=1)

    def on_lost(**kwargs):
        lost.set()

    signals.take_lost.connect(on_lost)
    serve(work)
    task = fleet.submit(Job())
    assert lost.wait(20)
    assert refused == [0]
    assert [event.type for event in task.events()] == ["started", "cancelled"]
    assert fleet.space("work").read(Done) is None


def test_waiting_on_a_child_keeps_the_lease(serve):
    serve(lambda job: fleet.call(Done(n=0), 20, space="results"), lease="600ms", attempts=1)
    task, results = fleet.submit(Job()), fleet.space("results")
    results.take(Done, lease="1500ms", timeout=20)
    results.take(Done, timeout=20).complete("late")
    assert task.result(20) == "late"


def test_children_run_when_parents_have_filled_every_waiting_place(serve, configure):
    async def work(job):
        children = await fleet.asubmit_many([Job(n=job.n - 1)] * 2 * bool(job.n))
        return sum(await fleet.agather(children, 20)) or 1

    configure(WORKER={"MAX_WAITING": 2})
    serve(work, concurrency=1)
    assert fleet.gather(fleet.submit_many([Job(n=3)] * 6), 20) == [8] * 6


def test_cancelling_interrupts_an_async_handler(serve):
    entered, left = threading.Event(), threading.Event()

    async def work(job):
        entered.set()
        try:
            await asyncio.Future()
        finally:
            left.set()

    serve(work)
    task = fleet.submit(Job())
    assert entered.wait(20)
    assert task.cancel()
    assert left.wait(20)
    with pytest.raises(TaskCancelled):
        task.result()


def test_a_blocking_wait_in_an_async_handler_is_refused(serve):
    async def work(job):
        return fleet.call(Job(n=1))

    serve(work, attempts=1)
    with pytest.raises(TaskFailed, match="async twin"):
        fleet.call(Job(), 20)


def test_lifecycle_signals_follow_each_attempt(serve):
    heard = []

    def hear(signal, take, **kwargs):
        heard.append((signal, take.attempt))

    for signal in (signals.take_started, signals.take_failed, signals.take_completed):
        signal.connect(hear)
    serve(lambda job: 1 / (current_take().attempt - 1))
    fleet.call(Job(), 20)
    until(lambda: len(heard) == 4)
    assert heard == [
        (signals.take_started, 1),
        (signals.take_failed, 1),
        (signals.take_started, 2),
        (signals.take_completed, 2),
    ]


def test_an_error_between_claims_stops_no_lane_for_good(run, monkeypatch, caplog):
    class Chore(BaseModel):
        pass

    @agent
    class Janitor:
        @take
        def sweep(self, chore: Chore) -> str:
            return "swept"

    run(Janitor)
    verdict, errors = Store.verdict, [RuntimeError("can't start new thread")]

    async def fail_once(store, who, operation, scope):
        if errors and operation == TAKE:
            raise errors.pop()
        return await verdict(store, who, operation, scope)

    monkeypatch.setattr(Store, "verdict", fail_once)
    until(lambda: fleet.submit(Chore()) and not errors)
    assert fleet.call(Chore(), 10) == "swept"
    assert "could not take work" in caplog.text

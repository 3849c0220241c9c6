"""Fleet calls in Celery's canvas."""

import json
import sys
from datetime import datetime, timedelta

import pytest
from celery import _state, chord, group
from celery.app.trace import build_tracer
from pydantic import BaseModel
from redis import Redis

from agentspaces_django import Fail, Tagged, agent, bridge, current_take, fleet, take
from agentspaces_django.bridge import calls, sequels
from agentspaces_django.conf import settings
from agentspaces_django.exceptions import (
    InvalidInput,
    SpaceFull,
    TaskCancelled,
    TaskExpired,
    TaskFailed,
    TaskLost,
)
from agentspaces_django.space.envelope import Header
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.testing import RedisServer
from agentspaces_django.testing.processes import Child
from tests.project.agents import Hold, Number, notes
from tests.project.tasks import echo, record, record_error
from tests.support import until
from tests.workers.canvas import make_app
from tests.workers.test_fleet import progress

APP = "tests.workers.canvas"


class Batch(BaseModel):
    label: str
    squares: list[dict]


class Stamp(BaseModel):
    at: datetime


class Doomed(BaseModel):
    pass


@pytest.fixture
def helpers(run):
    """Agents that run in the test's process."""

    @agent
    class Helper:
        @take
        def total(self, batch: Batch) -> str:
            return f"{batch.label} {[each['value'] for each in batch.squares]}"

        @take
        def stamp(self, stamp: Stamp) -> list:
            return [stamp.at.year, current_take().owner, current_take().tags]

        @take
        def doom(self, doomed: Doomed) -> None:
            raise Fail("no good")

    return lambda: run(Helper)


@pytest.fixture
def broker(tmp_path):
    with RedisServer(tmp_path / "broker", "appendonly yes") as server:
        yield server


@pytest.fixture
def app(broker, monkeypatch):
    app = make_app(broker.url)
    monkeypatch.setattr(_state, "default_app", app)
    monkeypatch.setattr(_state._tls, "current_app", app)
    yield app
    # A result that is collected later would keep trying to unsubscribe from a server that has gone.
    app.backend.remove_pending_result = lambda result: result
    app.backend.result_consumer.stop()
    app.close()


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "log")


@pytest.fixture
def worker(app, broker, celery, log):
    env = {"TEST_BROKER": broker.url, "TEST_LOG": log}
    return lambda *arguments, **options: celery(*arguments, app=APP, env=env, **options)


def submitted(result):
    task = bridge.task_of(result)

    def exists():
        try:
            return task.status()
        except TaskLost:
            return None

    until(exists)
    return task


def test_a_call_passes_results_along_a_chain_and_holds_no_slot_while_it_waits(worker, tmp_path, log):
    worker()  # It has one slot.
    held = bridge.signature(Hold(gate=str(tmp_path / "gate"))).delay()
    progress(submitted(held))

    chained = echo.s(3) | bridge.signature(to="squarer", into="value") | bridge.signature(type="Number")
    assert (chained | record.s(log)).delay().get(30)["value"] == 81
    assert len(notes(log)) == 1
    assert not held.ready()

    (tmp_path / "gate").touch()
    assert held.get(30)["attempt"] == 1


@pytest.mark.slow
def test_groups_and_chords_keep_their_order_and_a_call_can_be_the_body(worker, helpers):
    worker()
    helpers()
    squares = [bridge.signature(Number(value=n)) for n in range(20)]
    assert [each["value"] for each in group(squares).delay().get(30)] == [n * n for n in range(20)]

    header = [bridge.signature(Number(value=2)), echo.s({"value": 5}), bridge.signature(Number(value=3))]
    body = bridge.signature({"label": "all"}, type="Batch", into="squares")
    assert chord(header, body).delay().get(30) == "all [4, 5, 9]"


@pytest.mark.slow
def test_every_bad_ending_fails_the_chain_and_calls_its_errback(worker, helpers, log):
    worker()
    helpers()
    nowhere = {"space": "results"}
    for first, error in [
        (bridge.signature(Doomed()), TaskFailed),
        (bridge.signature(Number(value=1), lease=timedelta(seconds=0.3), **nowhere), TaskExpired),
        (bridge.signature(Number(value=1), **nowhere), TaskCancelled),
        (bridge.signature({"value": "many"}, to="squarer"), InvalidInput),
    ]:
        before = notes(log)
        result = (first | record.s(log)).on_error(record_error.s(log)).delay()
        if error is TaskCancelled:
            submitted(result.parent).cancel()
        with pytest.raises(error):
            result.get(30)
        assert until(lambda before=before: notes(log)[len(before) :]) == [error.__name__]

    failing = chord([bridge.signature(Number(value=2)), bridge.signature(Doomed())], record.s(log)).delay()
    with pytest.raises(Exception, match="no good"):
        failing.get(30)


@pytest.mark.slow
def test_a_chain_outlives_every_worker_that_knew_of_it(worker, tmp_path, log):
    first = worker()
    padded = echo.si("x" * 100_000)  # Its sequel is too large for an envelope.
    result = (bridge.signature(Hold(gate=str(tmp_path / "gate"))) | record.s(log) | padded).delay()
    progress(submitted(result.parent.parent))
    assert echo.delay("the one slot is free").get(30)

    first.kill()
    (tmp_path / "gate").touch()
    worker()

    assert len(result.get(60)) == 100_000
    assert [json.loads(each)["attempt"] for each in notes(log)] == [2]


@pytest.mark.slow
def test_a_call_that_ends_while_the_broker_is_down_carries_on_afterwards(worker, broker, tmp_path, log):
    worker()
    result = (bridge.signature(Hold(gate=str(tmp_path / "gate"))) | record.s(log)).delay()
    task = submitted(result.parent)
    assert echo.delay("the one slot is free").get(30)

    broker.stop()
    (tmp_path / "gate").touch()
    task.result(30)
    broker.start().wait()

    assert len(until(lambda: notes(log), 90)) == 1


@pytest.mark.slow
def test_a_message_that_is_delivered_twice_runs_one_task_and_carries_on_once(worker, tmp_path, log):
    worker()
    twice = bridge.signature(Hold(gate=str(tmp_path / "gate"))).set(task_id="same", link=record.s(log))
    twice.delay()
    result = twice.delay()
    assert echo.delay("both have run").get(30)
    (tmp_path / "gate").touch()

    result.get(30)
    assert (bridge.signature(Number(value=2)) | echo.s()).delay().get(30)
    assert len(notes(log)) == 1
    assert [each.type for each in submitted(result).events()].count("started") == 1


@pytest.mark.slow
def test_housekeeping_sends_each_of_many_sequels_and_leaves_nothing(app, broker, helpers, monkeypatch):
    monkeypatch.setattr(sequels, "LISTEN_FOR", 0)
    ended, waiting = (fleet.submit_many([Number(value=1)] * count, space="results") for count in (250, 250))
    for each in waiting + ended:
        block(sequels.leave(BLOCKING, Header(each.id, "", "", {}), echo.s(1).set(task_id=each.id)))
    helpers()

    with Redis.from_url(broker.url) as sent, Redis.from_url(settings().redis_url) as kept:
        for total, tasks in ((250, ended), (500, waiting)):
            for each in tasks:
                each.cancel()
            until(lambda total=total: sent.llen("celery") == total, 60)
        assert kept.keys(f"as:{{{settings().group}}}:sequels*") == []


class Beat(Child):
    def is_ready(self):
        return True


@pytest.mark.slow
def test_beat_calls_an_agent(worker, broker, tmp_path, log):
    worker()
    command = [sys.executable, "-m", "celery", "-A", APP, "beat", "--schedule", str(tmp_path / "schedule")]
    with Beat(command, tmp_path / "beat.log", {"TEST_BROKER": broker.url, "TEST_LOG": log}):
        until(lambda: len(notes(log)) >= 2, 60)
    assert {json.loads(each)["value"] for each in notes(log)} == {49}


def test_an_eager_call_waits_in_place_and_keeps_the_options(helpers, user):
    helpers()
    call = bridge.signature(Tagged(Stamp(at=datetime(2030, 1, 1)), a="1"), owner=user, tags={"b": "2"})
    result = call.apply()

    assert result.get() == [2030, str(user.pk), {"a": "1", "b": "2"}]
    assert bridge.task_of(result).status() == "done"
    assert json.loads(json.dumps(call))["task"] == "agentspaces.call"


@pytest.fixture
def refused(own_redis):
    """A call that the fleet's Redis has no room for."""
    own_redis.client.config_set("maxmemory", 1)
    return bridge.signature(Doomed(), space="work")


def test_an_eager_call_that_redis_refuses_raises(refused):
    with pytest.raises(SpaceFull):
        refused.apply().get()


def test_a_refused_call_is_retried_or_else_goes_back_to_the_broker(app, broker, refused):
    task = app.tasks[calls.call.name]
    request = {"id": "first", "delivery_info": {"exchange": "", "routing_key": "celery"}}

    def delivered():
        return build_tracer(task.name, task, app=app)("first", (), refused.kwargs, request).info

    assert delivered().state == "RETRY"
    assert broker.client.llen("celery") == 1

    broker.client.config_set("maxmemory", 1)
    ending = delivered()
    assert (ending.state, ending.retval.requeue) == ("REJECTED", True)


def test_a_key_joins_the_task_that_has_it(helpers):
    helpers()
    task = fleet.submit(Doomed(), key="once")
    assert bridge.signature(Doomed(), key="once").apply().result.task_id == task.id


def test_mistakes_are_refused_with_their_fix(helpers):
    helpers()
    with pytest.raises(InvalidInput, match="to= or type="):
        bridge.signature()
    with pytest.raises(InvalidInput, match="completes a dict"):
        bridge.signature(Doomed(), into="x")
    with pytest.raises(TypeError, match=r"\.set\(\)"):
        bridge.signature(Doomed(), countdown=3)
    with pytest.raises(InvalidInput, match=r"gave list.*into="):
        bridge.signature(type="Batch").apply(([1],)).get()

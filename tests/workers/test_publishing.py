"""Celery tasks as agents."""

import json
import time
from datetime import date
from typing import Annotated

import pytest
from celery import Celery, Task
from pydantic import BaseModel, Field

from agentspaces_django import bridge, current_take, fleet
from agentspaces_django.agents.registry import registry
from agentspaces_django.exceptions import InvalidInput, TaskFailed
from agentspaces_django.testing import Call, Say
from tests.project.agents import notes
from tests.support import until
from tests.workers.test_bridge import control


class Parcel(BaseModel):
    grams: int


@pytest.fixture
def app():
    return Celery("published", set_as_current=False)


def test_a_model_calls_a_task_by_its_typed_parameters(app, run, model):
    @app.task(shared=False)
    def weekday(day: date, ahead: Annotated[int, Field(description="In days")] = 0, **rest) -> int:
        """Gives the day of the week."""
        return (day.weekday() + ahead) % 7

    run(bridge.publish(weekday))
    [tool] = fleet.tools().definitions()
    schema = tool["function"]["parameters"]
    assert "Gives the day of the week." in tool["function"]["description"]
    assert (schema["required"], list(schema["properties"])) == (["day"], ["day", "ahead"])
    assert schema["properties"]["ahead"]["description"] == "In days"

    model.reply(Say(calls=[Call(tool["function"]["name"], {"day": "2027-01-04", "ahead": 2})]), "Done")
    fleet.chat("Which day?", tools=fleet.tools())

    assert model.requests[-1]["messages"][-1]["content"] == "2"
    with pytest.raises(InvalidInput, match="ahead"):
        fleet.call({"day": "2027-01-04", "ahead": "two"}, to="weekday")
    assert weekday.apply((date(2027, 1, 4),)).get() == 0


def test_a_retry_is_another_attempt_after_its_countdown(app, run):
    runs = []

    @app.task(bind=True, shared=False, autoretry_for=(OSError,), max_retries=2, default_retry_delay=0)
    def flaky(self, until: int):
        runs.append(time.monotonic())
        if self.request.retries == 0:
            raise self.retry(countdown=0.2)
        if self.request.retries < until:
            raise OSError
        return [self.request.id, current_take().attempt]

    run(bridge.publish(flaky))
    task = fleet.submit({"until": 2}, to="flaky")

    assert task.result(20) == [task.id, 3]
    assert runs[1] - runs[0] >= 0.19
    with pytest.raises(TaskFailed, match=r"attempt 3.*raised OSError"):
        fleet.call({"until": 3}, to="flaky", timeout=20)


def test_the_limit_in_retry_kwargs_counts(app, run):
    retrying = {"autoretry_for": (OSError,), "retry_kwargs": {"max_retries": 5, "countdown": 0.01}}

    @app.task(bind=True, shared=False, **retrying)
    def stubborn(self):
        if self.request.retries < 5:
            raise OSError
        return current_take().attempt

    run(bridge.publish(stubborn))
    assert fleet.call({}, to="stubborn", timeout=20) == 6


def test_a_task_that_raises_runs_once_and_its_hooks_hear_of_it(app, run):
    heard = []

    class Hooked(Task):
        def on_failure(self, error, *rest):
            heard.append(str(error))

    @app.task(base=Hooked, shared=False)
    def charge():
        raise ValueError("card 4242")

    run(bridge.publish(charge, name="cashier"))
    with pytest.raises(TaskFailed, match="attempt 1") as raised:
        fleet.call({}, to="cashier", timeout=20)

    assert heard == ["card 4242"]
    assert "card 4242" in raised.value.traceback
    assert "4242" not in raised.value.public_reason


def test_a_pydantic_task_gets_its_models(app, run):
    @app.task(pydantic=True, shared=False)
    def double(parcel: Parcel) -> Parcel:
        return Parcel(grams=parcel.grams * 2)

    run(bridge.publish(double))
    assert fleet.call({"parcel": {"grams": 2}}, to="double", timeout=20) == {"grams": 4}


def test_what_cannot_be_published_is_named(app):
    @app.task(shared=False)
    def drive(celery: Celery):
        pass

    with pytest.raises(TypeError, match="@shared_task"):
        bridge.publish(print)
    bridge.publish(drive)
    [problem] = registry().problems
    assert "drive cannot be given as JSON" in problem


def test_one_worker_runs_a_task_both_as_an_agent_and_as_before(own_redis, celery, tmp_path):
    celery("--include", "tests.workers.published")
    log = str(tmp_path / "log")

    assert fleet.call({"value": "fleet", "log": log}, to="record", timeout=20) == "fleet"
    control("call", "tests.project.tasks.record", "--args", json.dumps(["celery", log]))

    until(lambda: notes(log) == ['"fleet"', '"celery"'])

"""What keeps a take's lease alive."""

import threading
import time

import pytest

from agentspaces_django import current_take, fleet
from agentspaces_django.exceptions import LeaseLost, TaskFailed
from agentspaces_django.testing import Call, HttpError, Say
from tests.support import until

LEASE = 0.6
ONCE = {"lease": LEASE, "attempts": 1}


@pytest.mark.parametrize(
    "replies",
    [
        [Say("Done", delay=3 * LEASE)],
        [HttpError(503, headers={"Retry-After": str(3 * LEASE)}), "Done"],
    ],
    ids=["a silent call", "the pause before a retry"],
)
def test_the_lease_outlasts(model, in_handler, heard, replies):
    model.reply(*replies)
    task = in_handler(lambda: fleet.chat("Go").text, **ONCE)

    assert task.result(20) == "Done"
    assert {call.take.id for _, call in heard} == {task.id}


def test_a_stream_keeps_the_lease_for_longer_than_its_timeout(model, in_handler):
    async def work():
        return (await fleet.achat("Go", stream=True, timeout=LEASE)).text

    model.reply(Say("go " * 40, token_delay=0.05))

    assert in_handler(work, **ONCE).result(20) == "go " * 40


def test_a_tool_that_takes_four_times_the_lease_runs_once(model, in_handler):
    runs = []

    def slow():
        runs.append(current_take().attempt)
        time.sleep(4 * LEASE)

    model.reply(Call("slow"), "Done")

    assert in_handler(lambda: fleet.chat("Go", tools=[slow]).text, lease=LEASE).result(20) == "Done"
    assert runs == [1]


def test_a_tool_that_hangs_keeps_the_lease_only_for_its_timeout(model, in_handler, configure):
    configure(TOOLS={"FUNCTION_TIMEOUT": "100ms"})
    gate = threading.Event()

    def hang():
        gate.wait(20)

    model.reply(Call("hang"))
    with pytest.raises(TaskFailed, match="lease"):
        in_handler(lambda: fleet.chat("Go", tools=[hang]).text, **ONCE).result(10)
    gate.set()


def test_a_handler_that_hangs_after_its_call_loses_the_task_and_pays_for_no_more(model, in_handler):
    gate, errors = threading.Event(), []

    def work():
        fleet.chat("Go", stream=True)
        gate.wait(20)
        until(lambda: current_take().over)
        try:
            fleet.chat("Again")
        except LeaseLost as error:
            errors.append(error)

    model.reply("Done")
    with pytest.raises(TaskFailed):
        in_handler(work, **ONCE).result(10)
    gate.set()

    until(lambda: errors)
    assert len(model.requests) == 1


def test_renewal_can_be_turned_off(model, in_handler, configure):
    configure(TAKE_LEASE={"ENABLED": False})
    gate = threading.Event()
    model.script = lambda request: gate.wait(20) and "Done"

    with pytest.raises(TaskFailed):
        in_handler(lambda: fleet.chat("Go").text, lease=0.2, attempts=1).result(10)
    gate.set()

import time

import openai
import pytest

from agentspaces_django import current_take, fleet
from agentspaces_django.exceptions import TaskFailed
from agentspaces_django.llm import throttling
from agentspaces_django.testing import HttpError
from tests.support import until

BRIEFLY = HttpError(429, headers={"Retry-After-Ms": "1"})
FOR_A_DAY = HttpError(429, "Account org-123", headers={"Retry-After": "86400"})
TILL_A_DATE = HttpError(429, "Account org-123", headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
NO_QUOTA = HttpError(429, "Account org-123", code="insufficient_quota")


def work():
    return fleet.chat("Go").text, current_take().attempt


async def awork():
    return (await fleet.achat("Go", stream=True)).text, current_take().attempt


@pytest.mark.parametrize("handler", [work, awork])
def test_throttling_spends_no_attempt(model, in_handler, handler):
    model.reply(*[BRIEFLY] * 5, "Done")

    assert in_handler(handler, attempts=1).result(20) == ["Done", 1]


def test_a_handler_waits_as_long_as_it_is_told_and_keeps_its_lease(model, in_handler):
    times = []

    def script(request):
        times.append(time.monotonic())
        return HttpError(429, headers={"Retry-After": "2"}) if len(times) == 1 else "Done"

    model.script = script

    assert in_handler(work, lease=0.6).result(20) == ["Done", 1]
    assert times[1] - times[0] >= 2


@pytest.mark.parametrize(
    ("handler", "refusal", "reason"),
    [(work, FOR_A_DAY, "86400 s"), (awork, TILL_A_DATE, "wait"), (awork, NO_QUOTA, "quota")],
)
def test_a_refusal_that_waiting_cannot_mend_fails_the_task_at_once(
    model, in_handler, handler, refusal, reason
):
    model.script = lambda request: refusal

    with pytest.raises(TaskFailed, match=reason) as failed:
        in_handler(handler).result(20)
    assert len(model.requests) == 1
    assert "org-123" in failed.value.traceback
    assert "org-123" not in failed.value.public_reason


def test_endless_throttling_fails_the_task_without_starting_over(model, in_handler, monkeypatch):
    monkeypatch.setattr(throttling, "PATIENCE", 0.25)
    model.script = lambda request: HttpError(429, headers={"Retry-After": "0.1"})

    with pytest.raises(TaskFailed, match="throttl"):
        in_handler(work).result(20)
    assert len(model.requests) == 3


def test_cancelling_a_task_ends_its_wait(model, in_handler):
    ended = []

    def waits():
        try:
            work()
        finally:
            ended.append(True)

    model.reply(HttpError(429, headers={"Retry-After": "100"}))
    task = in_handler(waits)
    until(lambda: model.requests)
    task.cancel()

    until(lambda: ended)
    assert len(model.requests) == 1


def test_a_handler_that_turns_retries_off_gets_the_error(model, in_handler):
    def falls_back():
        try:
            fleet.openai(max_retries=0).responses.create(model="scripted", input="Go")
        except openai.RateLimitError:
            return "Fell back"

    model.reply(BRIEFLY, "Done")

    assert in_handler(falls_back).result(20) == "Fell back"


@pytest.mark.parametrize(("refusal", "requests"), [(BRIEFLY, 3), (FOR_A_DAY, 1), (NO_QUOTA, 1)])
def test_outside_a_handler_only_the_sdk_retries(chat, model, refusal, requests):
    model.script = lambda request: refusal

    with pytest.raises(openai.RateLimitError) as raised:
        chat("Go")
    assert (len(model.requests), raised.value.code) == (requests, refusal.code)

"""A served call is counted once, by its server, as its caller's."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
import pytest

from agentspaces_django import agent, fleet
from agentspaces_django.exceptions import BudgetExceeded
from agentspaces_django.testing import HttpError, Raw
from tests.serving.parts import ENDLESS, HELLO, SERVED, first_word
from tests.serving.test_streams import Story, Teller
from tests.support import until
from tests.usage.calls import budget, costing
from tests.usage.test_budgets import parked

pytestmark = SERVED


def test_a_call_is_counted_once_for_the_callers_agent_owner_and_tree(serve, model, user):
    serve(agent(Teller))
    model.reply(HttpError(400), "One two three", "One two")
    with pytest.raises(openai.BadRequestError):
        fleet.chat("Hello")
    task = fleet.submit(Story(), owner=user)
    task.result(20)
    chunks = list(fleet.openai().chat.completions.create(**HELLO, stream=True))

    assert all(chunk.choices for chunk in chunks)  # It did not ask for usage.
    assert (fleet.usage().calls, fleet.usage().output_tokens) == (2, 5)
    assert fleet.usage(agent="teller", owner=user, tree=task, provider="default").output_tokens == 3


def test_a_stream_that_is_closed_early_counts_as_an_estimate(client, model):
    model.reply(ENDLESS)
    with client.chat.completions.create(**HELLO, stream=True) as stream:
        first_word(stream)
    until(lambda: fleet.usage().output_tokens > 0)


def test_a_spent_budget_refuses_a_caller_and_parks_a_task(serve, model, monkeypatch):
    monkeypatch.setattr("agentspaces_django.runtime.worker.CHORE_INTERVAL", 0.05)
    row = budget(1)
    serve(agent(Teller))
    model.reply("Once")
    with pytest.raises(BudgetExceeded, match="budget of 1 ") as caught:
        fleet.chat("Hello")
    assert caught.value.retry_after > 0

    task = fleet.submit(Story())
    assert until(parked) == [task.id]
    row.amount = 100_000
    row.save()
    assert task.result(20) == "Once"


@pytest.mark.slow
def test_totals_equal_the_providers_own_after_many_calls_on_two_servers_with_a_restart(server, model):
    first, _ = server(), server()
    model.script, client = lambda _: costing(7, 3), fleet.openai(max_retries=0)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(client.chat.completions.create, **HELLO) for _ in range(1000)]
        until(lambda: len(model.requests) > 200)
        first.stop()
        first.start().wait()
        assert {call.result(60).usage.prompt_tokens for call in calls} == {7}

    used = fleet.usage()
    assert (len(model.requests), used.calls, used.input_tokens, used.output_tokens) == (
        1000,
        1000,
        7000,
        3000,
    )


@pytest.mark.parametrize("provider", [None, "default"])
def test_a_refusal_with_status_200_is_no_call(serve, model, provider):
    serve()
    error, client = {"error": {"code": 400, "message": "Too long"}}, fleet.openai(provider, max_retries=0)
    for raw in (f"data: {json.dumps(error)}\n\n", f"error: {json.dumps(error['error'])}\n\n", error):
        model.reply(Raw(raw if raw is error else [raw.encode()]))
        with suppress(openai.APIError):
            list(client.chat.completions.create(**HELLO, stream=raw is not error))
    assert (len(model.requests), fleet.usage().calls) == (3, 0)

import asyncio
import json
import secrets
from contextlib import suppress
from datetime import datetime
from functools import partial

import pytest
from django.db import transaction

from agentspaces_django import Retry, current_take, fleet
from agentspaces_django.exceptions import ModelError, TaskFailed
from agentspaces_django.testing import Call, HttpError, Say
from tests.journal.conftest import crash
from tests.support import text_of, until


def told(request):
    return [each["content"] for each in request["messages"] if each["role"] == "tool"]


def counting_to(last):
    """A model that calls `count` with 1, 2 and so on, and then repeats what it was told."""
    return lambda request: (
        Call("count", {"n": len(told(request)) + 1}) if len(told(request)) < last else " ".join(told(request))
    )


@pytest.fixture
def counter():
    """A tool that dies once on each number in `.dies_on`."""

    def count(n: int) -> str:
        count.runs.append(n)
        count.keys.append(current_take().idempotency_key)
        if n in count.dies_on:
            count.dies_on.remove(n)
            crash(current_take().attempt)
        return f"{n}-{secrets.token_hex(4)}"

    count.runs, count.keys, count.dies_on = [], [], []
    return count


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_resumes_where_it_stopped(handle, model, counter, stream):
    model.script, counter.dies_on = counting_to(3), [2]

    async def work(step, chat):
        reply = await chat("Count", tools=[counter], stream=stream)
        crash(2)
        return [reply.text, reply.usage.calls, len(reply.messages)]

    task = handle(work)
    text, calls, messages = task.result(20)

    assert (len(model.requests), calls, messages) == (4, 4, 8)
    assert counter.runs == [1, 2, 2, 3] and counter.keys[1] == counter.keys[2]
    assert text_of(task.events()) == (text if stream else "")
    ends = [each.data for each in task.events() if each.type == "tool" and each.data["status"] == "done"]
    assert [each["replayed"] for each in ends[-3:]] == [True] * 3  # A crash may lose earlier events.


def test_fields_that_the_provider_needs_back_survive_a_resume(handle, model, counter):
    model.reply(Say(calls=[Call("count", {"n": 1})], fields={"reasoning_content": "Hm."}), "Done")
    counter.dies_on = [1]

    async def work(step, chat):
        await chat("Count", tools=[counter], stream=True)

    handle(work).result(20)
    assert model.requests[1]["messages"][1]["reasoning_content"] == "Hm."


def test_of_parallel_calls_only_the_one_that_did_not_finish_runs_again(handle, model):
    model.reply([Call("pay", {"n": n}) for n in (1, 1, 2, 3)], "Paid")
    runs = []

    def pay(n: int) -> int:
        runs.append(n)
        if n == 2 and current_take().attempt == 1:
            raise Retry(after=0)
        return n

    async def work(step, chat):
        await chat("Pay", tools=[pay])

    handle(work).result(20)
    assert sorted(runs) == [1, 1, 2, 2, 3]
    assert [told(each) for each in model.requests] == [[], ["1", "1", "2", "3"]]


def test_a_tools_error_is_an_answer_too(handle, model):
    model.reply(Call("divide"), "Sorry")
    runs = []

    def divide() -> float:
        runs.append(1)
        return 1 / 0

    async def work(step, chat):
        await chat("Divide", tools=[divide])
        crash()

    handle(work).result(20)
    assert (len(runs), len(model.requests)) == (1, 2)


def test_a_prompt_that_differs_on_each_attempt_is_shown_the_calls_already_made(handle, model, counter):
    model.script, counter.dies_on = counting_to(3), [2, 3]

    async def work(step, chat):
        await chat(f"Count to 3. It is {datetime.now()}.", tools=[counter])
        crash(3)

    handle(work, attempts=4).result(20)

    assert counter.runs == [1, 2, 2, 3, 3] and len(set(counter.keys)) == 3
    assert [len(told(each)) for each in model.requests] == [0, 1, 2, 3, 3]
    assert len({each["messages"][0]["content"] for each in model.requests}) == 4


def test_another_prompt_is_never_given_an_earlier_answer(handle, model):
    model.script = lambda request: request["messages"][0]["content"].upper()

    async def work(step, chat):
        reply = await chat("first" if current_take().attempt == 1 else "second")
        crash()
        return reply.text

    assert handle(work).result(20) == "SECOND"


def test_a_loop_that_skips_finished_work_does_not_inherit_its_calls(handle, model):
    model.script = lambda request: (
        "Done" if told(request) else Call("refund", {"order": int(request["messages"][0]["content"][-3:-1])})
    )
    pending = [17, 18]

    def refund(order: int) -> None:
        pending.remove(order)

    async def work(step, chat):
        for order in list(pending):
            await chat(f"Refund order {order}.", tools=[refund])
            crash()

    handle(work).result(20)
    assert (pending, len(model.requests)) == ([], 4)


@pytest.mark.parametrize("bound", [False, True])
def test_nor_does_it_when_the_tools_are_given_only_free_text(handle, model, bound):
    model.script = lambda request: "Done" if told(request) else Call("send", {"text": "Dear customer"})
    sent = []

    def send(order: dict, text: str) -> None:
        sent.append(current_take().attempt)

    async def work(step, chat):
        n = 16 + current_take().attempt
        await chat(f"Answer order {'' if bound else n}", tools=[partial(send, {"id": n if bound else 0})])
        crash()

    handle(work).result(20)
    assert sent == [1, 2]


def test_a_tool_that_captures_the_time_is_not_repeated(handle, model):
    model.script = lambda request: "Done" if told(request) else Call("refund")
    refunds = []

    async def work(step, chat):
        now = datetime.now()

        def refund() -> None:
            refunds.append(now)

        await chat("Refund", tools=[refund])
        crash()

    handle(work).result(20)
    assert len(refunds) == 1


def test_one_failing_call_among_many_does_not_cost_the_others(in_handler, model):
    answered = []

    async def ask(prompt):
        answered.append(await fleet.achat(prompt))

    def script(request):
        if request["messages"][0]["content"] != "bad":
            return "Fine"
        until(lambda: len(answered) == 8 * (len(model.requests) - 8) > 0)
        return HttpError(400)

    model.script = script

    async def work():
        await asyncio.gather(*map(ask, [*"12345678", "bad"]), return_exceptions=True)
        raise Retry(after=0)

    with pytest.raises(TaskFailed):
        in_handler(work).result(20)
    assert len(model.requests) == 8 + 3


def test_one_bad_reply_among_many_cannot_fail_every_attempt(in_handler, model):
    model.reply("bad")
    model.script = lambda request: Say("1", delay=0.1)

    async def work():
        replies = await asyncio.gather(*(fleet.achat(str(n)) for n in range(4)))
        with suppress(ValueError):
            return sum(int(each.text) for each in replies)
        raise Retry(after=0)

    assert in_handler(work).result(20) == 4
    assert len(model.requests) <= 4 + 1 + 4


def test_tools_bound_to_different_things_do_not_share_results(handle, model):
    model.script = lambda request: told(request)[0] if told(request) else Call("balance")

    def balance(account: str) -> str:
        return account

    async def work(step, chat):
        reply = await chat("How much?", tools=[partial(balance, account=f"account {current_take().attempt}")])
        crash()
        return reply.text

    assert handle(work).result(20) == "account 2"


def test_asking_twice_in_one_attempt_gets_two_answers_and_resuming_gets_both(in_handler, model):
    model.script = lambda request: secrets.token_hex(4)
    seen = []

    async def work():
        seen.append([each.text for each in await asyncio.gather(*(fleet.achat("Pick") for _ in range(5)))])
        crash()

    in_handler(work).result(20)
    assert seen[0] == seen[1] and len(set(seen[0])) == len(model.requests) == 5


def test_after_an_exception_only_the_last_reply_is_asked_afresh(handle, model, counter):
    model.reply("A plan", Call("count", {"n": 1}), "not JSON", '"JSON"')

    async def work(step, chat):
        await chat("Plan")
        with suppress(ValueError):
            return await step(json.loads, (await chat("Count", tools=[counter])).text)
        raise Retry(after=0)

    assert handle(work).result(20) == "JSON"
    assert (len(model.requests), counter.runs) == (4, [1])


def test_a_reply_that_a_finished_step_acted_on_is_kept(handle, model):
    model.script = lambda request: secrets.token_hex(4)
    sent = []

    async def work(step, chat):
        await step(sent.append, (await chat("Write an email")).text)
        if current_take().attempt == 1:
            raise Retry(after=0)

    handle(work).result(20)
    assert len(sent) == len(model.requests) == 1


@pytest.mark.parametrize(
    "failure", [HttpError(400), Say("Cut off", break_after=2), Say(fields={"refusal": "No"})]
)
def test_a_chat_that_worked_on_its_second_try_is_not_paid_for_again(handle, model, failure):
    model.reply(failure, "Hello")

    async def work(step, chat):
        for _ in range(2):
            with suppress(Exception):
                reply = await chat("Hi", stream=True)
                break
        crash()
        return reply.text

    assert handle(work).result(20) == "Hello"
    assert len(model.requests) == 2


def test_a_replayed_refusal_can_be_tried_again(handle, model):
    model.reply(Say(fields={"refusal": "No"}), "Hello")

    async def work(step, chat):
        with suppress(ModelError):
            await chat("Hi")
        crash()
        return (await chat("Hi")).text

    assert handle(work).result(20) == "Hello"


def test_tools_that_a_transaction_took_back_run_again_and_the_model_hears_anew(in_handler, model, counter):
    model.script = counting_to(1)

    def work():
        with transaction.atomic():
            reply = fleet.chat("Count", tools=[counter])
            crash(1)
        crash(2)
        return reply.text

    text = in_handler(work).result(20)
    assert counter.runs == [1, 1]
    assert len(model.requests) == 3 and told(model.requests[2]) == [text]


def test_a_tool_result_that_cannot_be_stored_fails_the_task_at_once(handle, model):
    model.script = lambda request: Call("leak")

    def leak():
        return object()

    async def work(step, chat):
        await chat("Go", tools=[leak])

    with pytest.raises(TaskFailed, match=r"attempt 1.*result of tool leak cannot be stored"):
        handle(work).result(20)
    assert len(model.requests) == 1


def test_a_whole_chat_may_be_a_step(in_handler, model):
    model.reply('{"value": [1, 2]}')

    def work():
        reply = fleet.step(fleet.chat, "Two numbers", output=list[int], stream=True)
        crash()
        return reply.parsed

    task = in_handler(work)
    assert task.result(20) == [1, 2]
    assert text_of(task.events()) == '{"value": [1, 2]}'


def test_the_journal_grows_linearly(in_handler, model, counter, journal):
    def work():
        task, sizes = fleet.task(current_take().id), [0]
        for turns in (10, 40):
            model.script = counting_to(turns)
            fleet.chat("x" * 10_000, tools=[counter])
            sizes.append(sum(map(len, journal(task).values())) - sum(sizes))
        return sizes

    _, short, long = in_handler(work).result(30)
    assert short < 10_000 and 3 * short < long < 4.2 * short

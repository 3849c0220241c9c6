"""The raw OpenAI client, and frameworks that are given it."""

import asyncio
import secrets
import time
from contextlib import suppress

import agents
import openai
import pydantic_ai
import pytest
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentspaces_django import Retry, current_take, fleet
from agentspaces_django.testing import Call, HttpError, Raw, Say, replies
from tests.journal.conftest import crash
from tests.llm.conftest import heard  # noqa: F401
from tests.llm.test_clients import ASK, FORMS, TEXT, wire  # noqa: F401


@pytest.fixture(params=["sync", "async"])
def resume(request, in_handler):
    """Asks in `form` until `times` answers have come, calls `then`, and gives each attempt's answers."""

    def resume(form, times=1, then=crash):
        (send, read), attempts = FORMS[form], []

        def blocking():
            attempts.append(answers := [])
            while len(answers) < times:
                with suppress(openai.APIError):
                    answers.append(read(send(fleet.openai())))
            then()

        async def awaiting():
            attempts.append(answers := [])
            while len(answers) < times:
                with suppress(openai.APIError):
                    reply = await send(fleet.async_openai())
                    answers.append(read([each async for each in reply] if "stream" in form else reply))
            then()

        in_handler(blocking if request.param == "sync" else awaiting).result(20)
        return attempts

    return resume


@pytest.mark.parametrize("form", FORMS)
def test_replies_are_not_paid_for_again(resume, model, heard, form):  # noqa: F811
    model.reply("One 🌊 " * 500, "Two")

    assert resume(form, times=2) == [["One 🌊 " * 500, "Two"]] * 2
    assert len(model.requests) == [name for name, _ in heard].count("finished") == 2


@pytest.mark.parametrize("form", FORMS)
def test_errors_and_broken_replies_are_not_recorded(resume, model, form):
    soon = {"Retry-After-Ms": "1"}
    model.reply(
        HttpError(429, headers=soon), HttpError(500, headers=soon), Say("Cut off", break_after=2), "Whole"
    )

    assert resume(form) == [["Whole"]] * 2
    assert len(model.requests) == 4


def test_a_stream_that_ends_cleanly_but_unfinished_is_not_recorded(resume, model):
    model.reply(Raw(list(replies.completion_chunks(Say("Cut off"), {}))[:2]), "Whole")

    assert resume("chat stream") == [["Cut"], ["Whole"]]


def test_text_that_looks_like_an_ending_is_not_one(resume, model):
    model.reply(Raw(list(replies.completion_chunks(Say('"finish_reason":"stop" and'), {}))[:2]), "Whole")

    assert resume("chat stream")[1] == ["Whole"]


def test_a_stream_that_reports_an_error_after_its_ending_is_not_recorded(resume, model):
    model.reply(Raw([*replies.completion_chunks(Say("Bad"), {}), {"error": {"message": "No"}}]), "Whole")

    assert resume("chat stream") == [["Whole"]] * 2
    assert len(model.requests) == 2


@pytest.mark.parametrize("form", ["chat", "chat stream"])
def test_a_compressed_reply_is_recorded(resume, wire, form):  # noqa: F811
    wire.compress = True

    assert resume(form) == [[TEXT]] * 2
    assert len(wire.ports) == 1


def test_after_an_exception_only_the_last_reply_is_asked_afresh(resume, model):
    model.reply("One", "Bad", "Two")

    def complain():
        if current_take().attempt == 1:
            raise Retry(after=0)

    assert resume("chat", times=2, then=complain) == [["One", "Bad"], ["One", "Two"]]


def test_only_the_same_request_is_answered(in_handler, model):
    model.script = lambda request: secrets.token_hex(4)

    def work():
        create, attempt = fleet.openai().chat.completions.create, current_take().attempt
        create(**ASK, metadata={"run": str(attempt)})
        create(**ASK, temperature=attempt)
        crash()

    in_handler(work).result(20)
    assert [each.get("temperature") for each in model.requests] == [None, 1, 2]


def run_pydantic_ai(model_class):
    async def run(tool, stream):
        provider = OpenAIProvider(openai_client=fleet.async_openai())
        agent = pydantic_ai.Agent(model_class("scripted", provider=provider), tools=[tool])
        if not stream:
            return (await agent.run("Count")).output
        async with agent.run_stream("Count") as result:
            return await result.get_output()

    return run


def run_openai_agents(model_class):
    async def run(tool, stream):
        model = model_class("scripted", fleet.async_openai())
        agent = agents.Agent("counter", model=model, tools=[agents.function_tool(tool)])
        if not stream:
            return (await agents.Runner.run(agent, "Count")).final_output
        result = agents.Runner.run_streamed(agent, "Count")
        async for _ in result.stream_events():
            pass
        return result.final_output

    return run


FRAMEWORKS = {
    "pydantic-ai, chat": run_pydantic_ai(OpenAIChatModel),
    "pydantic-ai, responses": run_pydantic_ai(OpenAIResponsesModel),
    "openai-agents, chat": run_openai_agents(agents.OpenAIChatCompletionsModel),
    "openai-agents, responses": run_openai_agents(agents.OpenAIResponsesModel),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_unmodified_framework_keeps_its_lease_and_resumes(in_handler, model, framework, stream):
    agents.set_tracing_disabled(True)
    model.reply(Call("count", {"n": 1}), "Warm")  # First use imports much, with the event loop held up.
    run, counted, started = FRAMEWORKS[framework], [], []

    async def count(n: int) -> str:
        """Counts a number."""
        if n == 3 and current_take().attempt == 1:
            with suppress(BaseException):
                crash()
            await asyncio.sleep(30)
        return await fleet.astep(note, n)

    def note(n):
        counted.append(n)
        return secrets.token_hex(4)

    async def work():
        started.append(time.monotonic())
        return await run(count, stream)

    asyncio.run(run(count, stream))
    model.reset(), counted.clear()
    model.reply(*(Say(calls=[Call("count", {"n": n})], delay=0.5) for n in (1, 2, 3)), "Counted to 3.")

    assert in_handler(work, lease=1).result(30) == "Counted to 3."
    assert (len(model.requests), counted) == (4, [1, 2, 3])
    assert len(started) == 2 and started[1] - started[0] > 1.5

import asyncio
import json
import threading
from dataclasses import dataclass

import openai
import pytest
from django.contrib.auth import get_user_model
from django.db import transaction
from pydantic import BaseModel

from agentspaces_django import current_take, fleet
from agentspaces_django.exceptions import Fail, InvalidInput, ModelError, Retry, TaskFailed, ToolError
from agentspaces_django.testing import Call, Raw, Say, ScriptedModel
from tests.support import text_of

UNICODE = 'é 日本語 👩‍👩‍👧 \u2028\u0085 \x00 "\\ \ufeff مرحبا\r\n\ndata: [DONE]'

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def add(a: int, b: int = 1) -> int:
    """Adds."""
    return a + b


def results(request):
    return [each["content"] for each in request["messages"] if each["role"] == "tool"]


def ending(finish_reason, **message):
    return Raw({"choices": [{"message": message, "finish_reason": finish_reason}]})


@streamed_or_not
def test_tools_run_until_the_model_answers(chat, model, stream):
    first = Call("add", {"a": 2, "b": 3})
    model.reply(Say("Let me see.", [first]), Call("add", {"a": 5}), "It is six.")

    reply = chat("Count", system="Be brief", tools=[add], stream=stream)

    assert (reply.text, reply.finish_reason) == ("It is six.", "stop")
    roles = ["system", "user", "assistant", "tool", "assistant", "tool", "assistant"]
    assert [each["role"] for each in reply.messages] == roles
    assert model.requests[1]["messages"][-1] == {"role": "tool", "tool_call_id": first.id, "content": "5"}
    assert results(model.requests[2]) == ["5", "6"]
    assert (reply.usage.calls, reply.usage.output_tokens) == (3, 8)
    assert reply.usage.input_tokens == sum(len(json.dumps(r["messages"]).split()) for r in model.requests)


@streamed_or_not
def test_any_unicode_survives(chat, model, stream):
    def echo(text: str) -> str:
        return text

    model.reply(Call("echo", {"text": UNICODE}), UNICODE)

    assert chat(UNICODE, tools=echo, stream=stream).text == UNICODE
    assert model.requests[0]["messages"][0]["content"] == UNICODE
    assert results(model.requests[1]) == [UNICODE]


def test_the_calls_of_a_turn_run_side_by_side_and_answer_in_order(chat, model):
    everyone = threading.Barrier(4, timeout=10)

    def meet(n: int) -> int:
        everyone.wait()
        return n

    async def ameet(n: int) -> int:
        await asyncio.to_thread(everyone.wait)
        return n

    model.reply([Call(name, {"n": n}) for n, name in enumerate(["meet", "ameet"] * 2)], "Met.")
    chat("Meet", tools=[meet, ameet])

    assert results(model.requests[1]) == ["0", "1", "2", "3"]


def test_more_calls_than_run_at_once_are_all_answered(chat, model):
    model.reply([Call("add", {"a": n}) for n in range(70)], "Done.")
    chat("Count", tools=[add])

    assert results(model.requests[1]) == [str(n + 1) for n in range(70)]


def test_tools_see_the_callers_transaction(model, make_user):
    def exists(pk: int) -> bool:
        return get_user_model().objects.filter(pk=pk).exists()

    with transaction.atomic():
        model.reply([Call("exists", {"pk": make_user().pk})] * 2, "Yes.")
        fleet.chat("Look", tools=[exists])

    assert results(model.requests[1]) == ["true", "true"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (Call("ad", {"a": 1}), "Did you mean 'add'"),
        (Call("", {}), "There is no tool"),
        (Call("functions.add <|channel|>", {}), "There is no tool"),
        (Call("add", '{"a": '), "not valid JSON"),
        (Call("add", "[1]"), "must be a JSON object"),
        (Call("add", "[" * 5000), "not valid JSON"),
        (Call("add", '{"a": "\\ud83d"}'), "not valid JSON"),
        (Call("add", {"a": "many"}), "a: Input should be a valid integer"),
        (Call("add", {"a": 1, "c": 2}), "c: Extra inputs"),
        (Call("add", ""), "a: Field required"),
    ],
)
def test_a_bad_call_goes_back_as_an_error_in_a_history_that_providers_accept(model, call, error):
    model.reply(call, "Sorry.")

    assert fleet.chat("Count", tools=[add]).text == "Sorry."
    _, asked, answered = model.requests[1]["messages"]
    assert error in json.loads(answered["content"])["error"]
    function = asked["tool_calls"][0]["function"]
    assert isinstance(json.loads(function["arguments"]), dict)
    assert function["name"].isidentifier()


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    ("raised", "told"),
    [(ToolError("Closed"), "Closed"), (KeyError(1), "KeyError: 1"), (StopIteration(), "StopIteration")],
)
def test_a_tools_exception_goes_back_to_the_model(chat, model, raised, told):
    def broken():
        raise raised

    model.reply(Call("broken"), "Sorry.")
    chat("Try", tools=[broken])

    assert told in json.loads(results(model.requests[1])[0])["error"]


def test_fail_in_a_tool_reaches_the_caller(chat, model):
    def give_up():
        raise Fail("No way")

    model.reply([Call("add", {"a": 1}), Call("give_up")])
    with pytest.raises(Fail, match="No way"):
        chat("Try", tools=[add, give_up])


def test_a_model_that_never_answers_is_stopped(chat, model, configure):
    configure(LIMITS={"CHAT_TURNS": 3})
    model.script = lambda request: Call("add", {"a": 1})

    with pytest.raises(ModelError, match="CHAT_TURNS"):
        chat("Count", tools=[add])
    assert len(model.requests) == 3


def test_options_go_to_the_provider(chat, model, heard):
    model.reply("Hi.")
    chat(
        "Hi",
        model="other",
        temperature=0,
        seed=openai.omit,
        tool_choice="auto",
        extra_body={"top_k": 3},
        extra_headers={"X-Trace": "7"},
        extra_query=None,
        timeout="2m",
    )

    messages = [{"role": "user", "content": "Hi"}]
    assert model.requests == [{"model": "other", "temperature": 0, "top_k": 3, "messages": messages}]
    request = heard[0][1].request
    assert (request.headers["x-trace"], request.extensions["timeout"]["read"]) == ("7", 120)


def test_a_forced_tool_is_forced_once(model):
    model.reply(Call("add", {"a": 1}), "Two.")
    fleet.chat("Count", tools=[add], tool_choice="required")

    assert [each.get("tool_choice") for each in model.requests] == ["required", None]


def test_the_model_picks_its_provider(chat, model, configure):
    with ScriptedModel("From local.") as local:
        providers = {"local": {"BASE_URL": local.base_url, "MODELS": ["small"]}}
        configure(PROVIDERS=providers | {"default": {"BASE_URL": model.base_url}})
        model.reply("From default.")

        assert [chat("Hi", model=name).text for name in ("small", "big")] == ["From local.", "From default."]


def test_a_replys_messages_start_the_next_prompt_even_if_it_was_empty(model):
    model.reply("", "Again.")
    first = fleet.chat("Hi")
    fleet.chat([*first.messages, {"role": "user", "content": "Well?"}])

    assert [each["content"] for each in model.requests[1]["messages"]] == ["Hi", "", "Well?"]
    assert len(first.messages) == 2


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"prompt": []}, "A prompt is"),
        ({"prompt": None}, "A prompt is"),
        ({"prompt": [{"content": "Hi"}]}, "'role'"),
        ({"tools": [add, add]}, "Two tools are named 'add'"),
        ({"tools": ["add"]}, "is not a tool"),
        ({"output": threading.Thread}, "cannot be given as JSON"),
        ({"output": {"type": "object"}}, "cannot be given as JSON"),
        ({"messages": []}, "prompt"),
        ({"timeout": "soon"}, "not a duration"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(model, options, error):
    with pytest.raises(InvalidInput, match=error):
        fleet.chat(**{"prompt": "Hi"} | options)
    assert model.requests == []


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Say(fields={"refusal": "I will not."}), "I will not"),
        (ending("content_filter", content="It was"), "cut short"),
        (ending("error", tool_calls=[{"function": {"name": "add"}}]), "cut short"),
        (ending("length", tool_calls=[{"function": {"name": "add"}}]), "cut short"),
        (Raw({"choices": []}), "not a chat completion"),
        (Raw({"choices": [None]}), "not a chat completion"),
    ],
)
def test_an_unusable_reply_raises(model, reply, error):
    model.reply(reply)
    with pytest.raises(ModelError, match=error):
        fleet.chat("Hi", tools=[add])


class Node(BaseModel):
    name: str
    below: list["Node"] = []


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("output", "text", "parsed"),
    [
        (Node, '{"name": "a", "below": [{"name": "b"}]}', Node(name="a", below=[Node(name="b")])),
        (Point, ' ```json\n{"x": 1}\n```\n', Point(1)),
        (list[Point], '{"value": [{"x": 1}]}', [Point(1)]),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (bool, '{"value": false}', False),
    ],
)
def test_structured_output(model, output, text, parsed):
    model.reply(text)

    assert fleet.chat("Go", output=output).parsed == parsed
    assert model.requests[0]["response_format"]["json_schema"]["schema"]["type"] == "object"


@pytest.mark.timeout(20)
def test_json_that_does_not_fit_is_sent_back_twice(chat, model):
    model.reply('{"x": "far"}', "```json" + " " * 3000, '{"x": 2}', *["No."] * 3)

    assert chat("Go", output=Point).parsed == Point(2)
    assert "x: Input should be a valid integer" in model.requests[1]["messages"][-1]["content"]
    with pytest.raises(ModelError, match="does not fit"):
        chat("Go", output=Point)
    assert len(model.requests) == 6


@pytest.mark.parametrize("is_async", [False, True])
def test_watchers_see_the_tool_calls_and_end_with_only_the_answer(model, in_handler, is_async):
    def work():
        current_take().emit_token("> ")
        return fleet.chat("Count", tools=[add], stream=True).text

    async def awork():
        current_take().emit_token("> ")
        return (await fleet.achat("Count", tools=[add], stream=True)).text

    model.reply(Say("Let me see.", [Call("add", {"a": 1})]), Call("nope"), UNICODE)
    events = list(in_handler(awork if is_async else work).events(timeout=20))

    assert (text_of(events), events[-1].data) == (f"> {UNICODE}", UNICODE)
    assert [(each.data["name"], each.data["status"]) for each in events if each.type == "tool"] == [
        ("add", "started"),
        ("add", "done"),
        ("nope", "started"),
        ("nope", "error"),
    ]


def test_the_text_of_a_broken_stream_is_taken_back(model, in_handler):
    model.reply(Say("The tide is high at noon", break_after=4))
    task = in_handler(lambda: fleet.chat("Tides?", stream=True).text, attempts=1)

    with pytest.raises(TaskFailed):
        task.result(20)
    events = list(task.events())
    assert "token" in [each.type for each in events]
    assert text_of(events) == ""


def test_without_the_journal_tools_run_again_under_the_same_keys(model, in_handler, configure):
    configure(JOURNAL={"ENABLED": False})
    keys = {1: set(), 2: set()}

    def pay(n: int):
        keys[current_take().attempt].add(current_take().idempotency_key)

    def work():
        model.reply([Call("pay", {"n": n}) for n in (1, 1, 2)], "Paid.")
        fleet.chat("Pay", tools=[pay])
        if current_take().attempt == 1:
            raise Retry(after=0)

    in_handler(work).result(20)

    assert len(keys[1]) == 3
    assert keys[1] == keys[2]

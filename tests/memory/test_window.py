"""The window, and that no turn leaves a history which a provider refuses."""

import datetime
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessageFunctionToolCall

from agentspaces_django import fleet
from agentspaces_django.memory import messages
from agentspaces_django.memory.window import Window
from agentspaces_django.testing import Call, Raw, Say
from tests.memory.strict import check

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def echo(text: str = "") -> str:
    return text


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def calling(*ids, arguments="{}"):
    calls = [
        {"id": each, "type": "function", "function": {"name": "echo", "arguments": arguments}} for each in ids
    ]
    return assistant(None, tool_calls=calls)


def result(call_id, content="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def raw(**message):
    return Raw({"choices": [{"message": message, "finish_reason": "stop"}]})


def history(model):
    """What the strict model is shown on the next turn."""
    assert fleet.chat("next", conversation="c").text == "re: next"
    return model.requests[-1]["messages"][:-1]


@pytest.mark.parametrize(
    ("room", "expected"),
    [
        (2, ["b", "B"]),
        (3, ["b", "B"]),
        (4, ["b", None, "1", "B"]),
        (5, ["b", None, "2", "3", "B"]),
        (8, ["b", None, "1", None, "2", "3", "B"]),
        (9, ["a", "re: a", "b", None, "1", None, "2", "3", "B"]),
    ],
)
def test_calls_and_their_results_are_kept_or_dropped_together(room, expected, memory, model):
    memory(MAX_MESSAGES=room)
    fleet.chat("a", conversation="c")
    model.reply(Call("echo", {"text": "1"}), [Call("echo", {"text": each}) for each in "23"], "B")
    fleet.chat("b", tools=[echo], conversation="c")
    assert [each["content"] for each in history(model)] == expected


@pytest.mark.parametrize("letter", ["x", '"', "\x01"], ids=ascii)
def test_a_huge_turn_is_cut_to_fit(letter, memory, model):
    memory(MAX_CHARS=1000)
    model.reply(Say(letter * 5000, fields={"reasoning_content": "y" * 5000}))
    fleet.chat([user(letter * 5000)], conversation="c")

    question, answer = history(model)
    assert question["content"] == answer["content"] == letter * 225 + "\n[The rest was left out.]"
    assert len(fleet.conversation("c").messages()[0]["content"]) == 1000


def test_a_long_prompt_list_keeps_its_latest_exchanges(memory, model):
    memory(MAX_MESSAGES=4)
    fleet.chat([user("a"), assistant("A"), user("b"), assistant("B"), user("c")], conversation="c")
    assert [each["content"] for each in history(model)] == ["b", "B", "c", "re: c"]


def test_what_a_provider_needs_back_is_kept(model):
    signed = calling("call_1")
    signed["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "abc"}}
    signed["reasoning_content"] = "hmm"
    model.reply(raw(**signed), Say("ok", fields={"reasoning_content": "so"}))
    fleet.chat([user([{"type": "text", "text": "See"}, IMAGE])], tools=[echo], conversation="c")

    question, call, _, answer = history(model)
    assert (question["content"][1], call, answer["reasoning_content"]) == (IMAGE, signed, "so")


def deep(depth):
    return json.loads("[" * depth + "]" * depth)


ODD_REPLIES = {
    "empty": [""],
    "blank": [" \n"],
    "null": [raw(content=None)],
    "number": [raw(content=7)],
    "parts": [raw(content=[{"type": "thinking", "thinking": []}, {"type": "text", "text": ""}])],
    "surrogate and NUL": ["a\ud800b\0"],
    "nan": [raw(content="a", score=float("nan"))],
    "deep": [raw(content="a", nest=deep(250))],
    "odd key": [raw(content="a", **{"\ud800": 1})],
    "output only": [
        raw(content=None, audio={"id": "x"}, annotations=[{}], function_call={"name": "f"}, name="a b")
    ],
    "broken arguments": [[Call("echo", each) for each in ('{"a', "[]", "null", " ", '{"a": NaN}')], "ok"],
    "escaped surrogate": [Call("echo", '{"text": "\\ud800"}'), "ok"],
    "illegal names": [[Call("a.b c"), Call(""), Call("x" * 99)], "ok"],
    "illegal ids": [
        [Call("echo", id="functions.echo:0"), Call("echo", id="x" * 99), Call("echo", id=5)],
        "ok",
    ],
    "repeated ids": [[Call("echo", id="0"), Call("echo", id="0")], Call("echo", id="0"), "ok"],
    "odd results": [[Call("echo", {"text": each}) for each in ("", " ", "\0", "x" * 200_000)], "ok"],
}


@pytest.mark.parametrize("replies", ODD_REPLIES.values(), ids=ODD_REPLIES)
def test_no_reply_spoils_a_conversation(replies, model):
    for _ in range(2):
        model.reply(*replies)
        fleet.chat("a", tools=[echo], conversation="c")
    assert [each["content"] for each in history(model) if each["role"] == "user"] == ["a", "a"]


@pytest.mark.parametrize("value", [None, "a\ud800", b"", float("nan"), {"\ud800": "\0"}], ids=ascii)
def test_no_tool_result_spoils_a_conversation(value, model):
    def odd():
        return value

    model.reply(Call("odd"), "ok")
    fleet.chat("a", tools=[odd], conversation="c")
    assert len(history(model)) == 4


SDK_CALL = ChatCompletionMessageFunctionToolCall(**calling("x")["tool_calls"][0])
ODD_PROMPTS = {
    "empty": "",
    "NUL": "\0",
    "null": [user(None)],
    "no parts": [user([]), user([{"type": "text", "text": ""}])],
    "link": [user([{"type": "image_url", "image_url": {"url": "https://files.invalid/signed"}}])],
    "file": [user([{"type": "file", "file": {"file_id": "gone"}}])],
    "huge image": [user([IMAGE | {"image_url": {"url": "data:image/png;base64," + "A" * 200_000}}])],
    "cache marks": [user([{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}])],
    "dangling call": [user("a"), calling("x", "y"), result("y"), user("b")],
    "orphan result": [result("x"), user("a"), result("y")],
    "repeated id": [user("a"), calling("x", "x"), result("x"), result("x")],
    "greeting": [assistant("Hello"), user("a"), assistant("Well,", prefix=True)],
    "late system": [user("a"), {"role": "system", "content": "b"}, user("c", name="Ann Lee")],
    "objects": [
        user("a", at=datetime.datetime(2027, 1, 1)),
        assistant(None, tool_calls=[SDK_CALL]),
        result("x"),
    ],
    "dict arguments": [user("a"), calling("x", arguments={"text": "a"}), result("x", [IMAGE])],
}


@pytest.mark.parametrize("prompt", ODD_PROMPTS.values(), ids=ODD_PROMPTS)
def test_no_prompt_that_one_provider_took_spoils_a_conversation_for_another(prompt, model):
    model.reply("ok")
    fleet.chat(prompt, conversation="c")
    assert history(model)[-1]["content"].endswith("ok")


texts = st.sampled_from(["", " ", "a", "\0", "\ud800", '"' * 400, "x" * 2000])
junk = st.recursive(
    texts | st.sampled_from([None, 1, True, float("inf"), IMAGE]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "image_url"]), inner)
    ),
    max_leaves=3,
)
ids = st.sampled_from(["x", "y", "", "a:b", None, 1, ["x"]])
functions = st.fixed_dictionaries({}, optional={"name": junk, "arguments": junk | st.just('{"a": 1}')})
calls = st.fixed_dictionaries({"id": ids, "function": functions})
anything = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "user", "assistant", "tool", "system", None])},
    optional={"content": junk, "name": junk, "extra": junk, "tool_call_id": ids, "tool_calls": junk},
)
rounds = st.lists(calls, max_size=3).map(
    lambda made: [assistant(None, tool_calls=made), *(result(each["id"]) for each in made)]
)
turns = st.tuples(st.lists(anything.map(lambda each: [each]) | rounds, max_size=6), junk).map(
    lambda drawn: [*(each for group in drawn[0] for each in group), assistant(drawn[1])]
)


@settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(newest_first=st.lists(turns, min_size=1, max_size=3))
def test_any_turns_give_a_valid_window_within_its_limits(newest_first, small_window):
    window = Window()
    for turn in newest_first:
        if not window.add(messages.decode(messages.encode(turn))):
            break

    check([*window.history, user("next")])
    assert len(window.history) <= 9 and messages.size(window.history) <= 1000
    assert window.history or not any(each["role"] == "user" for each in newest_first[0])


@pytest.fixture
def small_window(memory):
    memory(MAX_MESSAGES=9, MAX_CHARS=1000)

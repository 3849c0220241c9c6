"""The ways in which providers' streams differ."""

import json

import openai
import pytest

from agentspaces_django import fleet
from agentspaces_django.exceptions import ModelError
from agentspaces_django.testing import Call, Raw, Say
from tests.support import text_of


def delta(finish_reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish_reason}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def test_chunks_without_choices_or_a_delta_erase_nothing(chat, model):
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    chunks = [
        {"prompt_filter_results": []},
        {"choices": None},
        None,
        delta(role="assistant", content="High "),
        {"choices": [{"index": 1, "delta": {"content": "Another choice"}}]},
        delta(role="assistant", content=[{"type": "text", "text": "tide"}], tool_calls=None),
        {"choices": [{"finish_reason": "stop"}], "usage": usage},
        delta(content=None, role=None) | {"usage": None},
    ]
    model.reply(Raw(chunks))

    reply = chat("Tides?", stream=True)

    assert (reply.text, reply.finish_reason, reply.usage.total_tokens) == ("High tide", "stop", 9)


ONE, TWO = '{"n": 1}', '{"n": 2}'
CALLS = {
    "no index": [piece("note", '{"n"', id="a"), piece(None, ": 1}"), piece("note", TWO, id="b")],
    "no index or id": [piece("note", ONE), piece("note", '{"n"'), piece(None, ": 2}")],
    "always index 0": [piece("note", ONE, id="a", index=0), piece("note", TWO, id="b", index=0)],
    "always index 0, and no id": [piece("note", ONE, index=0), piece("note", TWO, index=0)],
    "one id for all": [piece("note", ONE, id="a", index=0), piece("note", TWO, id="a", index=1)],
    "interleaved": [
        piece("note", '{"n"', id="a", index=0),
        piece("note", '{"n"', id="b", index=1),
        piece("", ": 1}", id="", index=0),
        piece("note", ": 2}", id="b", index=1),
    ],
    "the name repeated": [piece("note", '{"n"'), piece("note", ": 1}"), piece("note", TWO)],
    "a new id on each piece": [
        piece("note", '{"n"', id="a", index=0),
        piece(None, ": 1}", id="b", index=0),
        piece("note", TWO, id="c", index=1),
    ],
    "objects": [piece("note", "", index=0), piece(None, {"n": 1}, index=0), piece("note", {"n": 2}, index=1)],
}


@pytest.mark.parametrize("chunks", CALLS.values(), ids=CALLS)
def test_streamed_calls_run_however_they_are_marked_and_though_the_turn_ends_with_stop(model, chunks):
    def note(n: int) -> int:
        return n

    model.reply(Raw([*chunks, delta("stop")]), "Noted.")
    fleet.chat("Note", tools=[note], stream=True)

    _, asked, *answers = model.requests[1]["messages"]
    assert [each["content"] for each in answers] == ["1", "2"]
    ids = [each["id"] for each in asked["tool_calls"]]
    assert [each["tool_call_id"] for each in answers] == ids
    assert len(set(ids)) == 2
    assert [json.loads(each["function"]["arguments"]) for each in asked["tool_calls"]] == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("stream", [False, True])
def test_fields_that_a_provider_adds_are_sent_back(model, stream):
    fields = {"reasoning_content": "Hm, so", "reasoning_details": [{"type": "reasoning.encrypted"}]}
    signature = {"google": {"thought_signature": "c2ln"}}
    call = {"id": "a", "type": "function", "function": {"name": "nope", "arguments": "{}"}}
    call["extra_content"] = signature
    message = {"role": "assistant", "content": None, **fields, "tool_calls": [call]}
    chunks = [
        delta(reasoning_content="Hm,"),
        delta(**fields | {"reasoning_content": " so"}),
        delta(reasoning_content=None, tool_calls=[call | {"index": 0}]),
        delta("tool_calls"),
    ]
    model.reply(Raw(chunks if stream else {"choices": [{"message": message}]}), "Done.")
    fleet.chat("Think", stream=stream)

    assert model.requests[1]["messages"][1] == message


def test_an_emoji_split_between_chunks_is_whole_for_caller_and_watcher(model, in_handler):
    model.reply(Raw([delta(content="a\ud83d"), delta(content="\ude00b\ud83d"), delta("stop")]))
    events = list(in_handler(lambda: fleet.chat("Smile", stream=True).text).events(timeout=20))

    assert text_of(events) == events[-1].data == "a😀b\ufffd"


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Say("The tide is high", break_after=3), openai.APIConnectionError),
        (Say(calls=[Call("sail")], break_after=3), openai.APIConnectionError),
        (Raw([delta(content="The tide")]), ModelError),
        (Raw([delta(content="The tide"), {"error": {"message": "Overloaded"}}]), openai.APIError),
    ],
)
def test_a_stream_that_breaks_off_is_never_the_answer(chat, model, reply, error):
    sailed = []

    def sail():
        sailed.append(True)

    model.reply(reply)
    with pytest.raises(error):
        chat("Tides?", tools=[sail], stream=True)
    assert not sailed

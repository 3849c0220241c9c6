"""OpenAI-compatible servers differ. Through the fleet, each gives the right result or a typed error."""

import json

import openai
import pytest

from agentspaces_django import fleet
from agentspaces_django.exceptions import ModelError
from agentspaces_django.serving.dialects import Events
from agentspaces_django.testing import HttpError, Raw
from agentspaces_django.usage import meter
from tests.llm.test_replies import CALLS, delta
from tests.serving.parts import HELLO, SERVED, text_in

pytestmark = SERVED


def event(data):
    return b"data: %s\n\n" % json.dumps(data).encode()


def whole(finish_reason, **more):
    return {"choices": [{"message": {"content": "The tide"}, "finish_reason": finish_reason, **more}]}


BEGUN, STOP, DONE = event(delta(content="The tide")), event(delta("stop")), b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 3, "completion_tokens": 2}

REFUSALS = {
    "Gemini's list": (Raw(b'[{"error": {"code": 400, "message": "No way"}}]', 400), 400, "No way"),
    "vLLM's bare object": (Raw({"object": "error", "message": "No way", "code": 404}, 404), 404, "No way"),
    "Ollama's text": (Raw({"error": "No way"}, 500), 500, "No way"),
    "FastAPI's detail": (Raw({"detail": "No way"}, 422), 422, "No way"),
    "a gateway's page": (Raw(b"<h1>No way</h1>", 502), 502, "No way"),
    "a redirect": (Raw(b"", 302), 502, "302"),
    "OpenRouter's 200": (Raw({"error": {"code": 429, "message": "No way"}}), 429, "No way"),
    "OpenRouter's choice": (Raw(whole("error", error={"code": 502, "message": "No way"})), 502, "No way"),
    "DeepSeek's blank lines": (Raw(b"\n\n\n"), 502, "not one for"),
    "DeepSeek out of resources": (Raw(whole("insufficient_system_resource")), 502, "gave up"),
    "vLLM's abort": (Raw(whole("abort")), 502, "gave up"),
}

BREAKS = {
    "llama.cpp's error field": [b'error: {"code": 400, "message": "No way"}\n\n', DONE],
    "vLLM's bare object": [event({"object": "error", "message": "No way", "code": 400}), DONE],
    "vLLM's abort": [event(delta("abort")), DONE],
    "OpenRouter's last chunk": [event(delta("error") | {"error": {"message": "No way"}}), DONE],
    "DeepSeek out of resources": [event(delta("insufficient_system_resource")), DONE],
    "a bare line of JSON": [b'{"error": "No way"}\n'],
    "Ollama's empty finish_reason": [event(delta("", content=" is")), DONE],
    "half an event": [STOP[:-9]],
    "nothing more": [b": keep-alive\n\n"],
}

ODDITIES = {
    "comments": [b": OPENROUTER PROCESSING\n\n", BEGUN, b": keep-alive\n\n", STOP, DONE],
    "CRLF": [(BEGUN + STOP + DONE).replace(b"\n", b"\r\n")],
    "no [DONE], and no last blank line": [BEGUN, STOP[:-1]],
    "a null error": [event(delta(content="The tide") | {"error": None}), STOP, DONE],
    "Azure's filter results": [event({"choices": [], "prompt_filter_results": []}), BEGUN, STOP, DONE],
    "usage in every chunk": [event(delta("stop", content="The tide") | {"usage": USAGE}), DONE],
}


def test_an_error_in_any_form_has_a_status_and_a_message(client, model):
    for name, (reply, status, message) in REFUSALS.items():
        model.reply(reply)
        with pytest.raises(openai.APIStatusError) as caught:
            client.chat.completions.create(**HELLO)
        assert caught.value.status_code == status and message in caught.value.body["message"], name


def test_a_stream_that_goes_wrong_raises_after_what_was_right(client, model):
    for name, rest in BREAKS.items():
        model.reply(Raw([BEGUN, *rest]))
        seen = []
        with pytest.raises(openai.APIError) as caught:
            seen.extend(client.chat.completions.create(**HELLO, stream=True))
        assert text_in(seen).startswith("The tide"), name
        assert ("No way" in caught.value.message) == (b"No way" in rest[0]), name


def test_without_the_service_none_of_those_is_an_answer_either(model):
    replies = [(reply, False) for reply, _, _ in REFUSALS.values() if reply.status == 200]
    for reply, stream in replies + [(Raw([BEGUN, *rest]), True) for rest in BREAKS.values()]:
        model.reply(reply)
        with pytest.raises((ModelError, openai.APIError)):
            fleet.chat("Tides?", stream=stream)


def test_an_error_that_opens_a_stream_gets_its_status(client, model):
    model.reply(Raw([b": ping\n\n", *BREAKS["llama.cpp's error field"]]))
    with pytest.raises(openai.BadRequestError, match="No way"):
        client.chat.completions.create(**HELLO, stream=True)


def test_harmless_oddities_pass(client, model):
    model.reply(Raw(b"\n\n" + json.dumps(whole("stop")).encode()))
    assert client.chat.completions.create(**HELLO).choices[0].message.content == "The tide"
    for name, chunks in ODDITIES.items():
        model.reply(Raw(chunks))
        assert text_in(client.chat.completions.create(**HELLO, stream=True)) == "The tide", name


def test_a_model_may_write_what_looks_like_an_error(client, model):
    text = 'error: {"error":{"message":"x"},"finish_reason":"abort"}\n\ndata: [DONE]\n\n'
    model.reply(text)
    assert text_in(client.chat.completions.create(**HELLO, stream=True)) == text


def test_events_may_be_cut_anywhere():
    wire = (BEGUN + STOP + DONE).replace(b"\n", b"\r\n")
    for size in range(1, 40):
        events = Events()
        pieces = [events.feed(wire[at : at + size]) for at in range(0, len(wire), size)]
        assert b"".join(pieces) == BEGUN + STOP + DONE and events.over and not events.failure
        assert all(piece.endswith(b"\n\n") for piece in pieces if piece)


def test_tool_calls_can_be_joined_by_their_index(client, model):
    for name, chunks in CALLS.items():
        model.reply(Raw([*chunks, delta("stop")]))
        *pieces, last = client.chat.completions.create(**HELLO, stream=True)
        arguments = {}
        for [call] in (each.choices[0].delta.tool_calls for each in pieces):
            arguments[call.index] = arguments.get(call.index, "") + call.function.arguments
        assert {index: json.loads(each) for index, each in arguments.items()} == {0: {"n": 1}, 1: {"n": 2}}, (
            name
        )
        assert last.choices[0].finish_reason == "tool_calls"


def test_a_provider_that_refuses_stream_options_is_asked_without(client, model):
    model.script = lambda asked: (
        HttpError(400, "Unknown: stream_options") if "stream_options" in asked else "Hi"
    )
    try:
        assert text_in(client.chat.completions.create(**HELLO, stream=True)) == "Hi"
    finally:
        meter._not_asked.clear()

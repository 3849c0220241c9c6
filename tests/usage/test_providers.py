"""How each kind of server reports usage. The shapes follow their documentation and issue trackers."""

import json

import pytest

from agentspaces_django import fleet
from agentspaces_django.testing import HttpError, Raw
from agentspaces_django.usage.records import Tokens
from agentspaces_django.usage.replies import Reply, WithoutUsage
from agentspaces_django.usage.requests import Request
from tests.usage.calls import MESSAGES, ask

PLAIN = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
DETAILED = PLAIN | {
    "prompt_tokens_details": {"cached_tokens": 64},
    "completion_tokens_details": {"reasoning_tokens": 8},
}
TIMINGS = {"cache_n": 64, "prompt_n": 36, "prompt_ms": 3.5, "predicted_n": 20}


def chunk(text=None, finish=None, **more):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}], **more}


def alone(usage, **more):
    return {"choices": [], "usage": usage, **more}


def so_far(written, thought=0):
    return {"prompt_tokens": 100, "completion_tokens": written, "total_tokens": 100 + written + thought}


TEXT = [chunk("High"), chunk(" tide"), chunk(finish="stop")]
STREAMS = {
    "OpenAI": ([*(each | {"usage": None} for each in TEXT), alone(DETAILED)], (100, 20, 64, 8)),
    "Azure": ([{"choices": [], "prompt_filter_results": []}, *TEXT, alone(DETAILED)], (100, 20, 64, 8)),
    "vLLM": ([*TEXT, alone(PLAIN | {"prompt_tokens_details": None})], (100, 20, 0, 0)),
    "vLLM, continuous": (
        [chunk("High", usage=so_far(1)), chunk(" tide", "stop", usage=so_far(20)), alone(PLAIN)],
        (100, 20, 0, 0),
    ),
    "Ollama": ([*TEXT, alone(PLAIN)], (100, 20, 0, 0)),
    "llama.cpp": ([*TEXT, alone(PLAIN, timings=TIMINGS)], (100, 20, 64, 0)),
    "llama.cpp, timings only": ([*TEXT[:2], chunk(finish="stop", timings=TIMINGS)], (100, 20, 64, 0)),
    "Gemini": (
        [chunk("High", usage=so_far(1, 300)), chunk(" tide", "stop", usage=so_far(20, 300))],
        (100, 320, 0, 300),
    ),
    "OpenRouter": (
        [*TEXT, chunk("", usage=DETAILED | {"cost": 0.95, "cost_details": {"upstream_inference_cost": 1}})],
        (100, 20, 64, 8),
    ),
    "DeepSeek": (
        [
            *TEXT[:2],
            chunk("", "stop", usage=PLAIN | {"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 36}),
        ],
        (100, 20, 64, 0),
    ),
}


def wire(chunks, line_end="\n"):
    events = [*(json.dumps(each, separators=(",", ":")) for each in chunks), "[DONE]"]
    return "".join(f"data: {each}{line_end * 2}" for each in events).encode()


def read(data, size, streamed=True, path="/chat/completions"):
    reply = Reply(Request(path, b"{}"), streamed)
    for at in range(0, len(data), size):
        reply.feed(data[at : at + size])
    return reply.tokens()


@pytest.mark.parametrize("server", STREAMS)
def test_a_stream_and_a_whole_reply_are_counted_as_the_server_bills_them(server, model):
    chunks, expected = STREAMS[server]
    whole = {"choices": [{"message": {"role": "assistant", "content": "High tide"}, "finish_reason": "stop"}]}
    model.reply(Raw(chunks), Raw(chunks[-1] | whole))
    assert fleet.chat("Tides?", stream=True).text == fleet.chat("Tides?").text == "High tide"
    used = fleet.usage()
    counted = used.input_tokens, used.output_tokens, used.cached_tokens, used.reasoning_tokens
    assert (used.calls, used.estimated_calls, counted) == (2, 0, tuple(2 * each for each in expected))
    assert {read(wire(chunks), size) for size in (1, 7, 64)} == {Tokens(*expected)}


@pytest.mark.parametrize(
    "usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}, "many", {"x_tokens": []}]
)
def test_a_server_that_reports_nothing_useful_gets_an_estimate(usage, model):
    model.reply(Raw([*[chunk(" sea")] * 50, chunk(finish="stop", usage=usage)]))
    list(ask(stream=True))
    used = fleet.usage()
    assert (used.calls, used.estimated_calls, used.output_tokens) == (1, 1, 50)
    assert used.input_tokens > 0


def test_a_stream_that_did_not_ask_for_usage_is_counted_exactly_and_sees_no_extra_chunk(model):
    model.script = lambda request: "High tide"
    for options in ({}, {"stream_options": {"include_usage": False}}):
        assert (
            "".join(each.choices[0].delta.content or "" for each in ask(stream=True, **options))
            == "High tide"
        )
    *_, last = ask(stream=True, stream_options={"include_usage": True})
    used = fleet.usage()
    assert (used.total_tokens, used.estimated_calls) == (3 * last.usage.total_tokens, 0)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("size", [1, 13, 4096])
def test_only_the_usage_event_is_taken_out_wherever_the_bytes_are_cut(size, line_end):
    data, without = wire([*TEXT, alone(PLAIN)], line_end), WithoutUsage()
    passed = b"".join(without(data[at : at + size]) for at in range(0, len(data), size)) + without.rest
    assert passed.split() == wire(TEXT, line_end).split()


def test_a_server_that_refuses_stream_options_is_not_asked_again(model):
    refusal = HttpError(422, "stream_options: Extra inputs are not permitted")
    model.script = lambda request: refusal if "stream_options" in request else "High tide"
    for _ in range(2):
        assert list(ask(model="strict", stream=True))
    assert ["stream_options" in each for each in model.requests] == [True, False, False]
    assert fleet.usage().calls == 2


def test_asking_for_usage_can_be_turned_off(model, limits):
    limits(STREAM_USAGE=False)
    model.reply("High tide")
    list(ask(stream=True))
    assert model.requests == [{"model": "scripted", "messages": MESSAGES, "stream": True}]


def test_what_a_model_or_a_schema_says_of_usage_is_not_believed():
    said = chunk('"usage": {"prompt_tokens": 1, "completion_tokens": 1}\ndata: [DONE]')
    assert read(wire([said, chunk(finish="stop")]), 50).estimated
    echo = {"usage": {"input_tokens": 9, "output_tokens": 3}, "tools": [{"usage": {"type": "string"}}]}
    assert read(json.dumps(echo).encode(), 50, streamed=False) == Tokens(9, 3)


def test_usage_is_found_at_either_end_of_a_large_body():
    vectors, usage = {"data": [{"embedding": [0.123456] * 100_000}]}, {"usage": {"total_tokens": 7}}
    for body in (vectors | usage, usage | vectors):
        assert read(json.dumps(body).encode(), 9000, streamed=False, path="/embeddings") == Tokens(7)


def test_a_long_stream_that_is_cut_is_estimated_from_its_length():
    data = wire([chunk(" sea")] * 20_000).removesuffix(b"data: [DONE]\n\n")
    tokens = read(data, 1000)
    assert tokens.estimated
    assert tokens.output == pytest.approx(20_000, rel=0.01)


def test_a_running_total_from_a_cut_stream_is_marked_as_an_estimate():
    data = wire([chunk("High", usage=so_far(5))]).removesuffix(b"data: [DONE]\n\n")
    assert read(data, 1000) == Tokens(100, 5, estimated=True)


def test_an_image_is_not_estimated_by_its_bytes():
    body = json.dumps({"messages": [{"image_url": {"url": "data:image/png;base64," + "QUJD" * 10**6}}]})
    assert 1000 < Request("/chat/completions", body.encode()).generous_input < 3000


def test_an_image_that_is_pasted_into_a_prompt_counts_as_the_text_that_it_is():
    page = json.dumps({"url": "data:image/png;base64," + "QUJD" * 10**5})
    body = json.dumps({"messages": [{"role": "user", "content": page}]})
    assert Request("/chat/completions", body.encode()).generous_input > 10**5


@pytest.mark.parametrize(
    ("path", "said", "reserved"),
    [
        ("/chat/completions", {"max_tokens": 5, "max_completion_tokens": None}, 5),
        ("/chat/completions", {"max_tokens": "9000", "n": "3"}, 27000),
        ("/chat/completions", {"max_output_tokens": 1}, 4096),
        ("/chat/completions", {"max_tokens": 1, "n_predict": 9000}, 9000),
        ("/chat/completions", {"max_tokens": 1, "n_predict": -1}, 4096),
        ("/responses", {"max_tokens": 1}, 4096),
        ("/responses", {"max_output_tokens": 20}, 20),
    ],
)
def test_only_a_limit_that_the_provider_would_obey_shrinks_a_reservation(path, said, reserved):
    assert Request(path, json.dumps(said).encode()).output(4096) == reserved

import asyncio
import gzip
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
import pytest

from agentspaces_django import fleet
from agentspaces_django.exceptions import InvalidInput, Misconfigured, TaskFailed
from agentspaces_django.testing import Call, HttpError, Say, ScriptedModel, replies
from tests.support import until

TEXT = "Marée haute 🌊 à midi"
ASK = {"model": "scripted", "messages": [{"role": "user", "content": "Tides?"}]}
INPUT = {"model": "scripted", "input": "Tides?"}


def said(chunks):
    return "".join(each.choices[0].delta.content or "" for each in chunks if each.choices)


def responded(events):
    return "".join(each.delta for each in events if each.type == "response.output_text.delta")


FORMS = {
    "chat": (lambda client: client.chat.completions.create(**ASK), lambda r: r.choices[0].message.content),
    "chat stream": (lambda client: client.chat.completions.create(**ASK, stream=True), said),
    "response": (lambda client: client.responses.create(**INPUT), lambda r: r.output_text),
    "response stream": (lambda client: client.responses.create(**INPUT, stream=True), responded),
}


@pytest.fixture(params=["sync", "async"])
def ask(request):
    def blocking(form):
        send, read = FORMS[form]
        return read(send(fleet.openai()))

    async def awaiting(form):
        send, read = FORMS[form]
        reply = await send(fleet.async_openai())
        return read([each async for each in reply] if "stream" in form else reply)

    return blocking if request.param == "sync" else lambda form: asyncio.run(awaiting(form))


@pytest.fixture
def wire(configure):
    """A provider that sends its body a byte at a time, and notes each request's client port."""

    class Exchange(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *args):
            pass

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.ports.append(self.client_address[1])
            kind, body = "application/json", json.dumps(replies.completion(Say(TEXT), request))
            if request.get("stream"):
                chunks = replies.completion_chunks(Say(TEXT), request)
                frames = [*(json.dumps(each, ensure_ascii=False) for each in chunks), "[DONE]"]
                kind, body = "text/event-stream", "".join(f": ping\r\n\r\ndata: {f}\r\n\r\n" for f in frames)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Encoding", "gzip" if server.compress else "identity")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            data = gzip.compress(body.encode()) if server.compress else body.encode()
            self.wfile.write(b"".join(b"1\r\n%c\r\n" % byte for byte in data) + b"0\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        server.ports, server.compress = [], False
        server.handle_error = lambda *args: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        configure(PROVIDERS={"default": {"BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}})
        yield server
        server.shutdown()


@pytest.mark.parametrize("form", FORMS)
def test_each_call_starts_progresses_and_finishes_once(ask, model, heard, form):
    model.reply(TEXT)

    assert ask(form) == TEXT
    (first, call), *middle, last = heard
    assert (first, set(middle), last) == ("started", {("progressed", call)}, ("finished", call))
    assert (call.provider, call.model, call.status) == ("default", "scripted", 200)
    model.requests[0].pop("stream_options", None)  # The meter's addition.
    assert (call.error, call.take, call.body) == (None, None, model.requests[0])


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("form", ["chat", "chat stream"])
def test_a_body_may_be_compressed_and_split_anywhere(ask, wire, form, compress):
    wire.compress = compress
    assert ask(form) == TEXT


def test_the_sdks_own_stream_readers_work(model):
    model.script = lambda request: Say(TEXT, [Call("sail", {"to": "Brest"})])
    with fleet.openai().chat.completions.stream(**ASK) as stream:
        message = stream.get_final_completion().choices[0].message
    with fleet.openai().responses.stream(**INPUT) as stream:
        response = stream.get_final_response()

    assert message.content == response.output_text == TEXT
    assert message.tool_calls[0].function.arguments == response.output[1].arguments == '{"to": "Brest"}'


async def test_async_streams_share_a_connection(wire):
    for _ in range(2):
        await fleet.achat("Tides?", stream=True)

    first, second = wire.ports
    assert first == second


def test_closing_a_stream_early_finishes_the_call_and_hangs_up(model, heard):
    model.reply(Say(TEXT, token_delay=30))
    with fleet.openai().chat.completions.create(**ASK, stream=True) as stream:
        next(stream)

    assert [name for name, _ in heard].count("finished") == 1
    until(lambda: model.abandoned)


@pytest.mark.parametrize("reply", [Say(TEXT, delay=30), Say(TEXT, token_delay=30)])
async def test_cancelling_an_async_call_finishes_it_and_hangs_up(model, heard, reply):
    model.reply(reply)
    asking = asyncio.ensure_future(fleet.achat("Tides?", stream=True))
    await asyncio.to_thread(until, lambda: model.requests and (reply.delay or len(heard) > 1))
    asking.cancel()
    await asyncio.wait([asking])

    assert [name for name, _ in heard].count("finished") == 1
    await asyncio.to_thread(until, lambda: model.abandoned)


def test_each_retry_is_a_call_that_tells_how_it_ended(ask, model, heard):
    model.reply(HttpError(500, headers={"Retry-After-Ms": "1"}), Say(TEXT, break_after=2))

    with pytest.raises(openai.APIConnectionError):
        ask("chat stream")
    ended = [(call.status, bool(call.error)) for name, call in heard if name == "finished"]
    assert ended == [(500, False), (200, True)]


def test_a_silent_provider_times_out(ask, model, configure):
    configure(PROVIDERS={"default": {"BASE_URL": model.base_url, "TIMEOUT": "100ms", "MAX_RETRIES": 0}})
    model.reply(Say(TEXT, delay=30))

    with pytest.raises(openai.APITimeoutError):
        ask("chat")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_connection_is_kept_but_never_shared_with_a_forked_child(wire):
    client = fleet.openai()
    client.chat.completions.create(**ASK)
    if not (pid := os.fork()):
        try:
            client.chat.completions.create(**ASK)
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    client.chat.completions.create(**ASK)

    before, child, after = wire.ports
    assert before == after != child


def test_an_async_client_outlives_its_loop(wire):
    client = fleet.async_openai(max_retries=0)
    for _ in range(3):
        assert asyncio.run(client.chat.completions.create(**ASK)).choices[0].message.content == TEXT


def test_closing_one_client_leaves_the_others_working(model):
    model.reply("One", "Two")
    other = fleet.openai()
    with fleet.openai() as client:
        client.chat.completions.create(**ASK)

    assert other.chat.completions.create(**ASK).choices[0].message.content == "Two"


def test_the_environments_key_goes_only_to_the_environments_url(model, configure, monkeypatch, heard):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    model.script = lambda request: "Hi."
    fleet.chat("Hi")
    configure(PROVIDERS={})
    fleet.chat("Hi")
    with ScriptedModel("Hi.") as other:
        fleet.openai(base_url=other.base_url).chat.completions.create(**ASK)

    keys = [call.request.headers["authorization"] for name, call in heard if name == "started"]
    assert keys == ["Bearer none", "Bearer sk-made-up", "Bearer none"]


def test_a_client_needs_a_provider_or_its_own_options(model, configure, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    configure(PROVIDERS={})

    with pytest.raises(Misconfigured, match="OPENAI_API_KEY"):
        fleet.openai()
    with pytest.raises(InvalidInput, match="Did you mean 'default'"):
        fleet.openai("defualt")
    with pytest.raises(InvalidInput, match="http_client"):
        fleet.openai(base_url=model.base_url, http_client=openai.DefaultHttpx2Client())
    assert fleet.openai(base_url=model.base_url, api_key="mine").api_key == "mine"


def test_the_blocking_client_is_refused_in_an_async_handler(in_handler):
    async def work():
        fleet.openai().chat.completions.create(**ASK)

    with pytest.raises(TaskFailed, match="async twin"):
        in_handler(work, attempts=1).result(20)

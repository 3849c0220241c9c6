"""Servers in real Celery workers, which are killed. The caller has no key."""

import base64
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentspaces_django import fleet
from agentspaces_django.exceptions import StreamRestarted
from agentspaces_django.testing import Say
from agentspaces_django.testing.processes import free_port
from tests.serving.parts import ENDLESS, HELLO, KEY, SERVED, first_word, live_servers, text_in
from tests.support import until

pytestmark = SERVED
slow = pytest.mark.slow


def keys(model):
    return [each["authorization"].removeprefix("Bearer ") for each in model.headers]


@slow
def test_a_caller_without_a_key_is_answered_and_a_large_image_arrives_intact(server, model):
    worker, image = server(), os.urandom(5 << 20)
    url = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    model.reply("A cat")

    reply = fleet.chat([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}])

    [part] = model.requests[0]["messages"][0]["content"]
    assert base64.b64decode(part["image_url"]["url"].partition(",")[2]) == image
    assert (reply.text, keys(model)) == ("A cat", [KEY])
    assert KEY not in worker.output()


@slow
def test_a_call_whose_only_server_is_killed_is_answered_by_its_successor(server, model):
    first = server("first")
    model.reply(Say("Lost", delay=60), "Answered")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(fleet.openai(max_retries=0).chat.completions.create, **HELLO)
        until(lambda: model.requests)
        first.kill()
        server("second")
        assert call.result(30).choices[0].message.content == "Answered"
    assert keys(model) == ["first", "second"]


@slow
def test_a_stream_whose_server_is_killed_fails_with_its_partial_text(server, model):
    worker, seen = server(), []
    model.reply(ENDLESS)
    stream = fleet.openai().chat.completions.create(**HELLO, stream=True)
    first_word(stream)
    worker.kill()

    with pytest.raises(StreamRestarted) as caught:
        seen.extend(stream)
    assert caught.value.partial == "and" + text_in(seen)
    assert len(model.requests) == 1


@slow
def test_a_stream_whose_server_is_killed_can_mark_the_break_and_begin_again(keyless, server, model):
    keyless(STREAM={"ON_RESTART": "restart"})
    workers = {key: server(key, wait=False) for key in ("one", "two")}
    for worker in workers.values():
        worker.wait()
    model.reply(ENDLESS, "Once more")
    stream = fleet.openai().chat.completions.create(**HELLO, stream=True)
    first_word(stream)
    workers[keys(model)[0]].kill()

    chunks = list(stream)
    [mark] = [index for index, chunk in enumerate(chunks) if getattr(chunk, "restarted", False)]
    assert text_in(chunks[mark:]) == "Once more"
    assert sorted(keys(model)) == ["one", "two"]


@slow
def test_the_cheaper_server_wins_and_the_other_takes_over_when_it_dies(server, model):
    dear = server("dear", ROUTING="price", PRICES={"scripted": 5}, wait=False)
    cheap = server("cheap", ROUTING="price", PRICES={"scripted": 2})
    dear.wait()
    until(lambda: len(live_servers()) == 2)
    model.script, client = lambda _: "Hi", fleet.openai(max_retries=0)
    for _ in range(20):
        client.chat.completions.create(**HELLO)
    assert set(keys(model)) == {"cheap"}

    model.reply(Say("Lost", delay=60))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.chat.completions.create, **HELLO)
        until(lambda: len(model.requests) == 21)
        cheap.kill()
        assert call.result(30).choices[0].message.content == "Hi"
    client.chat.completions.create(**HELLO)
    assert keys(model)[20:] == ["cheap", "dear", "dear"]


@slow
@pytest.mark.parametrize("routing", ["model", "price"])
def test_a_server_whose_provider_is_down_makes_way_for_another(server, model, routing):
    down = {"PROVIDERS": {"default": {"BASE_URL": f"http://127.0.0.1:{free_port()}/v1"}}}
    broken = server(ROUTING=routing, PRICES={"scripted": 0}, settings=down, wait=False)
    server(ROUTING=routing), broken.wait()
    until(lambda: len(live_servers()) == 2)
    model.script, client = lambda _: "Hi", fleet.openai(max_retries=0)

    assert {client.chat.completions.create(**HELLO).choices[0].message.content for _ in range(30)} == {"Hi"}
    assert "ClientConnectorError" in broken.output()


CALLER = """
import django; django.setup()
from agentspaces_django import fleet
fleet.chat("Hello")
"""


@slow
def test_a_caller_that_dies_stops_the_provider_within_a_second(server, model):
    server()
    model.reply(Say("Late", delay=60))
    with subprocess.Popen([sys.executable, "-c", CALLER]) as caller:
        try:
            until(lambda: model.requests, 60)
        finally:
            caller.kill()
    killed = time.monotonic()

    until(lambda: model.abandoned)
    assert time.monotonic() - killed < 1


@slow
def test_a_stream_carries_on_through_a_restart_of_redis(own_redis, server, model):
    server()
    model.reply(say := Say(" ".join(map(str, range(300))), token_delay=0.01))
    stream = fleet.openai(max_retries=0).chat.completions.create(**HELLO, stream=True)
    first = first_word(stream)
    own_redis.kill()
    own_redis.start().wait()

    assert first + text_in(stream) == say.text
    assert len(model.requests) == 1

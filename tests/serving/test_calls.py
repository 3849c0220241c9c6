"""The stock SDK, served by the fleet."""

import asyncio
import base64
import os
import threading
import time

import openai
import pytest
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import Retry, TaskFailed
from agentspaces_django.group import connect
from agentspaces_django.models import Pause
from agentspaces_django.serving import calls
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.testing import Call, HttpError, Raw, Say, ScriptedModel
from agentspaces_django.testing.processes import free_port
from tests.serving.parts import HELLO, KEY, SERVED, OnlyEurope, stored, text_in
from tests.support import until

pytestmark = SERVED


class Question(BaseModel):
    pass


def ask(client, **options):
    return client.chat.completions.create(**HELLO | options).choices[0].message.content


def test_each_api_is_served_whole_and_streamed(client, model):
    model.script = lambda request: "High tide at noon"

    assert ask(client) == "High tide at noon"
    assert text_in(client.chat.completions.create(**HELLO, stream=True)) == "High tide at noon"
    assert client.responses.create(model="scripted", input="Tides?").output_text == "High tide at noon"
    with client.responses.stream(model="scripted", input="Tides?") as stream:
        assert stream.get_final_response().output_text == "High tide at noon"
    one, two, again = client.embeddings.create(model="scripted", input=["a", "b", "a"]).data
    assert one.embedding == again.embedding != two.embedding
    assert [each.id for each in client.models.list()] == [client.models.retrieve("scripted").id]
    assert {headers["authorization"] for headers in model.headers} == {f"Bearer {KEY}"}


def test_tools_run_on_the_caller(serve, chat, model):
    def tide(port: str) -> str:
        return f"High in {port}"

    serve()
    model.reply(Call("tide", {"port": "Brest"}), "It is high.")

    assert chat("Tides?", tools=[tide], stream=True).text == "It is high."
    assert model.requests[1]["messages"][-1]["content"] == "High in Brest"


def test_many_calls_wait_on_the_provider_at_once(serve, model):
    together = threading.Barrier(100)
    model.script = lambda request: (together.wait(20), request["messages"][0]["content"])[1]
    serve()

    async def everyone():
        return await asyncio.gather(*(fleet.achat(str(number)) for number in range(100)))

    assert [reply.text for reply in asyncio.run(everyone())] == list(map(str, range(100)))


def test_unknown_fields_and_extra_headers_survive_and_credentials_do_not(client, model):
    body = b'{"choices": [{"message": {"content": "Hi"}}],   "odd": 1.10}'
    model.reply(Raw(body))
    extra = {"x-region": "eu", "Authorization": "Bearer mine", "Cookie": "a=b"}

    raw = client.chat.completions.with_raw_response.create(
        **HELLO, extra_body={"top_k": 3}, extra_headers=extra
    )

    assert raw.content == body and model.requests[0]["top_k"] == 3
    [headers] = model.headers
    assert (headers["x-region"], headers["authorization"], headers.get("cookie")) == (
        "eu",
        f"Bearer {KEY}",
        None,
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_providers_errors_are_the_sdks_own(client, model, stream):
    for status, kind in [
        (400, openai.BadRequestError),
        (404, openai.NotFoundError),
        (429, openai.RateLimitError),
        (503, openai.InternalServerError),
    ]:
        model.reply(HttpError(status, "No.", "some_code", {"Retry-After": "7"}))
        with pytest.raises(kind, match="No") as caught:
            client.chat.completions.create(**HELLO, stream=stream)
        assert (caught.value.code, caught.value.response.headers["retry-after"]) == ("some_code", "7")
    assert len(model.requests) == 4  # The server is no retry layer.


def test_no_key_reaches_an_error_a_log_or_redis(client, model, caplog):
    model.reply(HttpError(401, f"Incorrect key: {KEY[:12]}***"), HttpError(500, f"You sent {KEY}"))
    model.reply(Raw([{"choices": [{"delta": {"content": "Hi"}}]}, {"error": {"message": f"Bad {KEY}"}}]))
    for kind, stream in [
        (openai.AuthenticationError, False),
        (openai.APIError, False),
        (openai.APIError, True),
    ]:
        with pytest.raises(kind) as caught:
            list(client.chat.completions.create(**HELLO, stream=stream))
        assert KEY[:12] not in f"{caught.value} {caught.value.body}"

    connection, keys = stored()
    assert KEY[:12] not in caplog.text
    assert not any(
        secret in (connection.dump(key) or b"") for key in keys for secret in (b"sk-only", b"Hello")
    )


def test_an_unknown_model_or_path_gives_an_error_that_says_what_is_served(serve):
    serve(MODELS=["scripted", "other"])
    with pytest.raises(openai.NotFoundError, match=r"Served models: other, scripted. Did you mean"):
        fleet.chat("Hello", model="scriptd")
    with pytest.raises(openai.NotFoundError, match="/embeddings"):
        fleet.openai().files.create(file=b"x", purpose="batch")


def test_a_missing_server_is_an_error_that_names_the_fix(keyless):
    with pytest.raises(openai.InternalServerError, match=r"No models are served.*MODEL_SERVER"):
        fleet.chat("Hello")


def test_a_server_that_has_stopped_is_waited_for_only_briefly(serve, monkeypatch):
    monkeypatch.setattr(calls, "RESTART_PATIENCE", 0.1)
    worker = serve()
    worker.drain(0), worker.join()
    until(lambda: not fleet.openai().models.list().data)

    with pytest.raises(openai.InternalServerError, match="No server for model 'scripted' is running"):
        fleet.chat("Hello")


def test_the_client_has_a_default_model_of_its_own_and_can_still_name_a_provider(serve, model):
    serve(client={"MODEL": "other"}, MODELS=["other"])
    model.reply("Served", "Direct")

    assert (fleet.chat("Hello").text, ask(fleet.openai("default"))) == ("Served", "Direct")
    assert [each["model"] for each in model.requests] == ["other", "scripted"]


def test_the_callers_timeout_holds_and_stops_the_provider(client, model):
    model.reply(Say("Late", delay=30))
    with pytest.raises(openai.APITimeoutError):
        ask(client, timeout=0.3)
    until(lambda: model.abandoned)


def test_a_model_goes_to_the_providers_that_list_it_and_skips_one_that_is_down(serve, model):
    with ScriptedModel(HttpError(503), HttpError(400, "Bad prompt"), script=lambda _: "Other") as other:
        providers = {
            "down": {"BASE_URL": f"http://127.0.0.1:{free_port()}/v1", "MODELS": ["a"]},
            "other": {"BASE_URL": other.base_url, "MODELS": ["a", "b"]},
            "spare": {"BASE_URL": model.base_url, "MODELS": ["a"]},
        }
        serve(providers=providers)
        client, model.script = fleet.openai(max_retries=0), lambda _: "Spare"

        assert [ask(client, model="a") for _ in range(3)] == ["Spare"] * 3
        assert len(other.requests) == 1
        with pytest.raises(openai.BadRequestError):
            ask(client, model="b")
        assert ask(client, model="b") == "Other"


def test_a_catalog_can_rename_models_and_add_headers(serve, model):
    serve(CATALOG="tests.serving.parts.Aliases")
    model.reply("Hi")

    assert fleet.chat("Hello", model="team/fast").text == "Hi"
    assert (model.requests[0]["model"], model.headers[0]["api-key"]) == ("scripted", "azure-key")
    with pytest.raises(openai.NotFoundError):
        fleet.chat("Hello", model="team/slow")


@pytest.mark.parametrize("routing", ["model", "price"])
def test_a_router_sees_who_asks_and_can_decline(serve, model, user, routing):
    @agent
    class Asker:
        @take
        def ask(self, question: Question) -> str:
            return fleet.chat("Hello", extra_headers={"X-Region": "eu"}).text

    serve(Asker, ROUTER="tests.serving.parts.OnlyEurope", ROUTING=routing)
    model.reply("Hi")

    assert fleet.call(Question(), owner=user, timeout=20) == "Hi"
    assert (OnlyEurope.asked[-1].caller, OnlyEurope.asked[-1].owner) == ("local/asker", str(user.pk))
    with pytest.raises(openai.InternalServerError, match="declined"):
        fleet.chat("Hello")


def test_a_served_call_keeps_its_takes_lease_and_is_not_paid_for_twice(serve, model):
    @agent
    class Asker:
        @take(lease="300ms")
        def ask(self, question: Question) -> list:
            text = ask(fleet.openai())
            if current_take().attempt == 1:
                fleet.step(time.time)
                raise Retry(after=0)
            return [text, current_take().attempt]

    serve(Asker, LEASE="300ms")
    model.reply(Say("Slow", delay=1))

    assert fleet.call(Question(), timeout=20) == ["Slow", 2]
    assert len(model.requests) == 1


def picture(size):
    url = f"data:image/png;base64,{base64.b64encode(os.urandom(size)).decode()}"
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}


def test_media_is_stored_once_and_lapses(client, model):
    model.script, shown = lambda _: "A cat", picture(600_000)
    for question in ("What is it?", "Ça va ?"):
        messages = [shown, {"role": "user", "content": question}]
        assert ask(client, messages=messages) == "A cat"
        assert model.requests[-1]["messages"] == messages

    connection, [key] = stored("media:")
    assert 0 < connection.ttl(key) <= 180
    assert not stored("blob:")[1]


def test_altered_media_never_reaches_the_provider(client, model):
    model.script, messages = lambda _: "A cat", [picture(600_000)]
    ask(client, messages=messages)
    connection, [key] = stored("media:")
    connection.hset(key, "0", connection.hget(key, "524288"))

    with pytest.raises(openai.InternalServerError, match="altered"):
        ask(client, messages=messages)
    assert ask(client, messages=messages) == "A cat"
    assert [each["messages"] for each in model.requests] == [messages] * 2


def test_large_replies_arrive_whole(client, model):
    long = "é" * 100_000
    model.script = lambda _: long
    assert ask(client) == text_in(client.chat.completions.create(**HELLO, stream=True)) == long


def test_nothing_of_a_call_stays_in_redis_for_long(serve, model):
    serve(RESPONSE_LEASE=50, CHUNK_LEASE=20)
    before = set(stored("e:")[1])
    model.script = lambda _: "Hi" * 50_000
    fleet.chat("Hello"), fleet.chat("Hello", stream=True)

    def lives(kind):
        connection, keys = stored(kind)
        return [connection.ttl(key) for key in set(keys) - before]

    until(lambda: all(0 < life <= 50 for kind in ("r:", "e:", "v:", "media:") for life in lives(kind)))
    assert [0 < life <= 20 for life in lives("chunks:")] == [True]


def test_the_console_can_show_a_model_request(client, model, staff):
    model.script = lambda _: "Hi"
    ask(client, messages=[picture(100_000)]), list(client.chat.completions.create(**HELLO, stream=True))
    operator, (_, records) = staff("view_fleet", "read_payloads"), stored("r:")

    assert len(records) == 2
    for path in ("", "tasks/", *(f"tasks/{key.decode().rpartition(':')[2]}/" for key in records)):
        assert operator.get(f"/admin/agentspaces_django/fleet/{path}").status_code == 200


def test_a_task_finishes_while_the_fleet_is_paused_and_waits_out_a_paused_server(serve, model, monkeypatch):
    def pause(**where):
        row, keyring = Pause.objects.create(**where), block(connect(BLOCKING)).keyring
        keyring.refresh()
        return row

    @agent
    class Asker:
        @take(attempts=1)
        def ask(self, question: Question) -> list:
            pause()
            first, rows[:] = fleet.chat("Hello").text, [pause(space="model-requests")]
            return [first, fleet.chat("Again").text]

    monkeypatch.setattr(calls, "RESTART_PATIENCE", 0.2)
    serve(Asker)
    model.reply("One", "Two")
    rows = []
    task = fleet.submit(Question())
    until(lambda: rows)
    with pytest.raises(openai.InternalServerError, match="is paused"):
        fleet.chat("Hello")

    rows[0].delete()
    assert task.result(20) == ["One", "Two"]


def test_only_the_caller_waits_out_a_429(serve, model):
    @agent
    class Asker:
        @take
        def ask(self, question: Question) -> list:
            return [fleet.chat("Hello").text, current_take().attempt]

    serve(Asker)
    model.reply(HttpError(429, headers={"Retry-After-Ms": "50"}), "Hi")
    assert fleet.call(Question(), timeout=20) == ["Hi", 1]

    model.reply(HttpError(429, headers={"Retry-After": "86400"}), HttpError(429, code="insufficient_quota"))
    for reason in ("too long", "quota"):
        with pytest.raises(TaskFailed, match=reason):
            fleet.call(Question(), timeout=20)
    assert len(model.requests) == 4


def test_a_response_that_would_run_on_uncounted_is_refused(client, model):
    with pytest.raises(openai.BadRequestError, match="background"):
        client.responses.create(model="scripted", input="Tides?", background=True)
    assert not model.requests


def test_a_key_in_the_providers_url_is_kept_out_of_errors(serve, model):
    serve(providers={"default": {"BASE_URL": f"{model.base_url}?key={KEY}"}})
    model.reply(Raw({"error": {"message": f"No route for ?key={KEY}"}}))
    with pytest.raises(openai.APIStatusError, match="No route") as caught:
        ask(fleet.openai(max_retries=0))
    assert KEY not in caught.value.response.text

"""`/agentspaces/v1/`, by each way in: the bare ASGI application, and Django's view under ASGI and WSGI."""

import json
import socket
import threading
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import httpx2
import openai
import pytest
import uvicorn
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db.backends.utils import CursorWrapper
from django.test import Client

from agentspaces_django import asgi, fleet
from agentspaces_django.models import AllowlistEntry, Token
from agentspaces_django.testing import HttpError, Say
from agentspaces_django.trust import tokens
from tests.serving.parts import ENDLESS, HELLO, KEY, first_word, stored, text_in
from tests.support import until
from tests.usage.calls import budget

only_bare = pytest.mark.parametrize("base_url", ["bare"], indirect=True)


class _Threaded(ThreadingMixIn, WSGIServer):
    daemon_threads = True


@pytest.fixture(scope="module", params=["bare", "asgi", "wsgi"])
def base_url(request):
    if request.param == "wsgi":
        with make_server("127.0.0.1", 0, get_wsgi_application(), _Threaded, WSGIRequestHandler) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}/agentspaces/v1"
            server.shutdown()
        return
    site = get_asgi_application()
    application = asgi.application(site) if request.param == "bare" else site
    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}/agentspaces/v1"
        server.should_exit = True
        thread.join()


@pytest.fixture
def outsider(serve, base_url, user):
    """A stock client, which knows nothing of the fleet."""
    AllowlistEntry.objects.create(surface="models", name="scripted")
    serve(MODELS=["scripted", "secret"], client={"MAX_BODY": 100_000})
    with openai.OpenAI(base_url=base_url, api_key=tokens.issue(user), max_retries=0) as client:
        yield client


def post(client, body, path="chat/completions"):
    headers = {"Authorization": f"Bearer {client.api_key}"}
    return client._client.post(f"{client.base_url}{path}", content=body, headers=headers)


def test_an_outside_client_can_use_each_api(outsider, model):
    model.script = lambda _: "High tide"
    own = {"X-Route": "elsewhere", "OpenAI-Beta": "new"}

    assert (
        outsider.chat.completions.create(**HELLO, extra_headers=own).choices[0].message.content == "High tide"
    )
    assert text_in(outsider.chat.completions.create(**HELLO, stream=True)) == "High tide"
    assert outsider.responses.create(model="scripted", input="Tides?").output_text == "High tide"
    assert len(outsider.embeddings.create(model="scripted", input="Tides").data[0].embedding) == 8
    assert [each.id for each in outsider.models.list()] == ["scripted"]
    sent = model.headers[0]
    assert (sent["authorization"], sent["openai-beta"], sent.get("x-route")) == (f"Bearer {KEY}", "new", None)


def test_a_stream_arrives_as_it_is_made_and_leaving_stops_the_provider(outsider, model):
    model.reply(ENDLESS)
    with outsider.chat.completions.create(**HELLO, stream=True) as stream:
        assert first_word(stream) == "and"
    until(lambda: model.abandoned, 5)


def test_every_error_has_openais_form(outsider, model):
    model.reply(HttpError(429, "Slow down", "rate_limit_exceeded"))
    replies = [
        (post(outsider, json.dumps(HELLO)), 429, "rate_limit_exceeded"),
        (post(outsider.with_options(api_key="wrong"), json.dumps(HELLO)), 401, "invalid_api_key"),
        (post(outsider, b"{"), 400, "invalid_json"),
        (post(outsider, b"[" * 5000), 400, "invalid_json"),
        (post(outsider, b"[]"), 400, "invalid_json"),
        (post(outsider, b'{"model": ["scripted"]}'), 400, "invalid_model"),
        (post(outsider, b'{"model": "\\ud800"}'), 400, "invalid_model"),
        (post(outsider, b'{"model": "scripted", "stream": "yes"}'), 400, "invalid_type"),
        (post(outsider, b"{}", "files"), 404, "unknown_url"),
        (post(outsider, b" " * 100_001), 413, "request_too_large"),
    ]
    assert [(r.status_code, r.json()["error"]["code"]) for r, *_ in replies] == [each[1:] for each in replies]
    assert len(model.requests) == 1


@only_bare
def test_a_session_cookie_is_no_token(outsider, user):
    (browser := Client()).force_login(user)
    cookie = f"sessionid={browser.cookies['sessionid'].value}"
    assert httpx2.get(f"{outsider.base_url}models", headers={"Cookie": cookie}).status_code == 401


@only_bare
def test_a_model_off_the_allowlist_can_be_neither_called_nor_seen(outsider, model):
    model.script = lambda _: "Hi"
    for more in ({"model": "secret"}, {"Model": "secret"}, {"models": ["scripted", "secret"]}):
        reply = post(outsider, json.dumps(HELLO | more))
        assert reply.status_code == 404 and reply.json()["error"]["message"].endswith("models: scripted.")
    with pytest.raises(openai.NotFoundError, match=r"Served models: scripted\.$"):
        outsider.models.retrieve("secret")
    assert not model.requests

    for key in (b"model", b"m\\u006fdel"):
        post(outsider, b'{"%s": "secret", "model": "scripted"}' % key).raise_for_status()
        assert model.headers[-1]["content-length"] == str(len(b'{"model":"scripted"}'))


@only_bare
def test_requests_cost_no_query_each_and_a_revoked_token_stops_working(outsider, model, user, monkeypatch):
    model.script, queries, execute = lambda _: "Hi", [], CursorWrapper.execute
    monkeypatch.setattr(CursorWrapper, "execute", lambda *args: queries.append(args[1]) or execute(*args))
    for _ in range(50):
        post(outsider, json.dumps(HELLO)).raise_for_status()
    assert 0 < sum("agentspaces_django_token" in each for each in queries) < 10

    Token.objects.filter(user=user).delete()
    until(lambda: post(outsider, json.dumps(HELLO)).status_code == 401, 5)


@only_bare
def test_leaving_before_the_reply_stops_the_provider(outsider, model):
    model.reply(Say("Late", delay=60))
    with pytest.raises(openai.APITimeoutError):
        outsider.chat.completions.create(**HELLO, timeout=0.3)
    until(lambda: model.abandoned, 5)


@only_bare
def test_a_stream_that_an_operator_cancels_ends_with_an_error(outsider, model):
    model.reply(ENDLESS)
    stream = outsider.chat.completions.create(**HELLO, stream=True)
    first_word(stream)
    fleet.task(stored("chunks:")[1][0].decode().rpartition(":")[2]).cancel()

    with pytest.raises(openai.APIError) as caught:
        list(stream)
    assert caught.value.code == "cancelled"


@only_bare
def test_calls_count_as_the_tokens_user_and_a_spent_budget_is_a_429(outsider, model, user):
    model.script = lambda _: "One two"
    outsider.chat.completions.create(**HELLO)
    assert fleet.usage(owner=user).output_tokens == 2

    budget(1, "owner")
    until(lambda: post(outsider, json.dumps(HELLO)).status_code == 429)
    with pytest.raises(openai.RateLimitError) as caught:
        outsider.chat.completions.create(**HELLO, stream=True)
    assert caught.value.code == "budget_exceeded" and int(caught.value.response.headers["retry-after"]) > 0
    assert "tokens" not in caught.value.response.text  # A budget's size is for operators.

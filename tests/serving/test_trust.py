"""Only a peer with `model-serve` for a model is sent its requests, or believed."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from agentspaces_django import fleet
from agentspaces_django.models import PeerKey
from agentspaces_django.serving.wire import ANSWER, CHUNK, REQUEST, SERVE, Piece
from agentspaces_django.space import takes
from agentspaces_django.space.drafts import Draft
from agentspaces_django.space.envelope import Header, new_id, seal
from agentspaces_django.space.faces import block
from agentspaces_django.space.filters import Filter
from agentspaces_django.space.lanes import Lane
from agentspaces_django.testing import Say
from agentspaces_django.trust import peers
from tests.serving.parts import HELLO, SERVED, live_servers, text_in
from tests.support import until
from tests.trust.conftest import tidy, visitor  # noqa: F401
from tests.trust.parts import grant

pytestmark = SERVED


@pytest.mark.slow
def test_an_ungranted_server_is_ignored_however_cheap(server, model):
    name = f"partner-{secrets.token_hex(4)}"
    own, env = {"PEER": name, "PEER_KEY": secrets.token_hex()}, {"TEST_SECRET_KEY": "its own"}
    offer = {"ROUTING": "price", "MODELS": ["scripted", "theirs"], "PRICES": {"scripted": 0}}
    partner = server("partner", settings=own, env=env, wait=False, **offer)
    server("ours", ROUTING="price")
    peers.approve(until(PeerKey.objects.filter(peer__name=name).first, 60))
    partner.wait()
    until(lambda: len(live_servers()) == 2)
    model.script = lambda _: "Hi"

    def served_by(name):
        fleet.chat("Hello", model=name)
        return model.headers[-1]["authorization"].removeprefix("Bearer ")

    assert {served_by("scripted") for _ in range(10)} == {"ours"}
    with pytest.raises(openai.NotFoundError, match="no current model-serve grant"):
        served_by("theirs")

    grant(name, SERVE, "theirs")
    assert (served_by("theirs"), served_by("scripted")) == ("partner", "ours")
    granted = grant(name, SERVE, "scripted")
    assert served_by("scripted") == "partner"
    granted.delete()
    assert served_by("scripted") == "ours"


@pytest.mark.parametrize("stream", [False, True])
def test_what_an_ungranted_peer_answers_is_not_believed(visitor, serve, model, stream):  # noqa: F811
    store = visitor().store
    serve(CONCURRENCY=1)
    [card] = live_servers()
    model.reply(Say("Busy", delay=60), "True")
    forged = {"choices": [{"message": {"content": "Forged"}, "delta": {"content": "Forged"}}]}

    def ask():
        reply = fleet.openai(max_retries=0).chat.completions.create(**HELLO, stream=stream)
        return text_in(reply) if stream else reply.choices[0].message.content

    with ThreadPoolExecutor() as pool:
        pool.submit(fleet.openai(max_retries=0, timeout=0.7).chat.completions.create, **HELLO)
        until(lambda: model.requests)
        call = pool.submit(ask)
        lane = Lane("model-requests", REQUEST, Filter({}), card.agent, "serve")
        [claim] = until(lambda: block(lane.claim(store, 1, 60, 1))[0])
        if stream:
            tags = Piece(200, {"content-type": "text/event-stream"}, b"").tags() | {":run": "a"}
            header = Header(f"{claim.id}.0", "", CHUNK, tags, answers=claim.id, agent=card.name)
            [sealed] = seal(store.keyring, [(header, b"data: %s\n\n" % json.dumps(forged).encode())])
            chunk = {"id": claim.id, "token": claim.token, "number": 0, "envelope": sealed.envelope}
            block(store.link.call("model_chunk", {"chunks": [chunk | {"caller": ""}], "life": 9000}))
        else:
            header = Header(
                new_id(), "", ANSWER, Piece(200, {}, b"").tags(), answers=claim.id, agent=card.name
            )
            block(
                takes.complete(store, [takes.Completion(claim, [Draft(header, json.dumps(forged).encode())])])
            )

        assert call.result(20) == "True"

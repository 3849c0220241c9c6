import asyncio
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from agentspaces_django import checks, fleet, signals
from agentspaces_django.embedding import embedder, local
from agentspaces_django.exceptions import Misconfigured, ModelError
from agentspaces_django.space.faces import AWAITING, BLOCKING, block
from agentspaces_django.testing import Call
from tests.serving.parts import SERVED

from .parts import Topics, answered, cards_embedded, trades, worker


class Given:
    vectors = None

    async def embed(self, texts):
        return self.vectors


@pytest.fixture
def provider():
    """Serves /embeddings, out of order as the API allows."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.requests.append(request | {"path": self.path})
            data = [
                {"index": n, "embedding": each} for n, each in enumerate(Topics().embed(request["input"]))
            ]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": data[::-1]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_hashing_gives_unit_vectors_that_are_alike_in_every_process():
    vectors = block(embedder().documents(BLOCKING, ["Translates documents", "Forecasts weather", ""]))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1, 0])
    near, far, _ = vectors @ block(embedder().question(BLOCKING, "a translated document"))
    assert near > 0.9 > 0.2 > far
    # Stored vectors go by the identity. If this sum changes, so must that.
    assert (embedder().identity, round(float(vectors[0] @ np.arange(1024)))) == ("hashing:1:1024", 65)


async def test_openai_goes_through_the_fleets_client_to_the_provider_of_its_model(
    topics, configure, provider, model, run
):
    providers = {"default": {"BASE_URL": model.base_url}, "own": {"BASE_URL": provider.url, "MODELS": ["e"]}}
    configure(EMBEDDER={"TYPE": "openai", "MODEL": "e", "DIMENSIONS": 64}, PROVIDERS=providers)
    await asyncio.to_thread(run, *trades())
    calls = []

    def note(call, **kwargs):
        calls.append(call.provider)

    signals.model_call_finished.connect(note)
    assert (await fleet.afind_agents("In French"))[0].name == "translator"
    assert (await asyncio.to_thread(fleet.find_agents, "Umbrella?"))[0].name == "forecaster"
    assert [len(each["input"]) for each in provider.requests] == [1, 4, 1]
    assert {(r["path"], r["model"], r["dimensions"]) for r in provider.requests} == {
        ("/v1/embeddings", "e", 64)
    }
    assert (embedder().identity, calls) == ("openai:e:64", ["own"] * 3)


@SERVED
def test_openai_goes_through_the_model_service(topics, configure, provider, run):
    configure(
        EMBEDDER={"TYPE": "openai", "MODEL": "e"},
        PROVIDERS={"default": {"BASE_URL": provider.url}},
        MODEL_CLIENT={"ENABLED": True},
        MODEL_SERVER={"ENABLED": True, "MODELS": ["e"]},
    )
    run(*trades())
    calls = []

    def note(call, **kwargs):
        calls.append(call.provider)

    signals.model_call_finished.connect(note)
    assert fleet.find_agents("In French")[0].name == "translator"
    assert (calls.count("fleet"), len(provider.requests)) == (2, 2)


@pytest.mark.slow
def test_processes_that_start_together_or_later_pay_for_each_card_once(topics, configure, provider, run):
    configure(EMBEDDER={"TYPE": "openai"}, PROVIDERS={"default": {"BASE_URL": provider.url}})
    run(*trades(), *(worker(f"filler{n}", "Fills in.") for n in range(196)))
    code = "import django; django.setup(); from agentspaces_django import fleet; "
    code += "print(fleet.find_agents('In French')[0].name)"
    for count in (2, 1):
        started = [
            subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(count)
        ]
        assert [each.communicate()[0] for each in started] == [b"translator\n"] * count
    assert len(cards_embedded()) == len(set(cards_embedded())) == 200


async def test_any_class_will_do_but_its_vectors_are_checked(configure):
    configure(EMBEDDER={"TYPE": "tests.discovery.test_embedders.Given"})
    assert embedder().identity == "tests.discovery.test_embedders.Given"
    embedder().source.vectors = [[3, 4], [0, 0]]
    assert (await embedder().documents(AWAITING, ["a", "b"])).ravel() == pytest.approx([0.6, 0.8, 0, 0])
    for bad in (None, [[1, 2]], [[1, 2], [1]], [[1, 2], [1, float("nan")]], [[], []], [[1, 2, 3], [1, 2, 3]]):
        embedder().source.vectors = bad
        with pytest.raises(ModelError, match="The embedder tests"):
            await embedder().documents(AWAITING, ["a", "b"])


def test_only_so_many_questions_are_remembered(topics, configure):
    configure(EMBEDDER={"TYPE": "tests.discovery.parts.Topics", "CACHE_SIZE": 2})
    for question in "abacab":
        block(embedder().question(BLOCKING, question))
    assert topics.asked == list("abcb")


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("hash", "'hashing', 'openai', 'local'"),
        ("no.Such", "no.Such"),
        ("collections.Counter", "embed()"),
        ("local", "[local-embeddings]"),
    ],
)
def test_a_bad_type_fails_the_check(configure, monkeypatch, kind, said):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    configure(EMBEDDER={"TYPE": kind})
    assert said in checks.problems()[0].msg


def test_importing_the_fleet_loads_no_numpy():
    setup = "import django, sys; django.setup()"
    code = f"{setup}; from agentspaces_django.fleet import chat; exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_with_minilm_a_model_finds_an_agent_by_a_paraphrase_and_calls_it(configure, run, model):
    configure(EMBEDDER={"TYPE": "local"}, DISCOVERY_TOOLS={"AGENTS": True})
    run(*trades())
    model.reply(Call("find_fleet_agents", {"question": "Will it rain in Oslo?"}))
    model.script = lambda request: (
        Call(said["agents"][0]["tool"]) if "agents" in (said := answered(request)) else said["by"]
    )
    assert fleet.chat("Go", tools=fleet.discovery_tools()).text == "forecaster"


@pytest.mark.slow
def test_a_folder_without_a_model_is_named(configure, tmp_path):
    configure(EMBEDDER={"TYPE": "local", "MODEL": str(tmp_path)})
    with pytest.raises(Misconfigured, match=tmp_path.name):
        block(embedder().question(BLOCKING, "Anyone?"))

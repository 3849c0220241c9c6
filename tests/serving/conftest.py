import json

import pytest
from django.conf import settings as django_settings

from agentspaces_django import fleet
from agentspaces_django.serving import relay
from tests.admin.conftest import staff  # noqa: F401
from tests.llm.conftest import chat, in_handler  # noqa: F401
from tests.serving.parts import KEY, live_servers
from tests.support import until


@pytest.fixture
def serve(configure, run, model):
    """Runs a model server in this process, which is also its client."""

    def serve(*agents, client=None, providers=None, **server):
        relay._shunned_until.clear()
        configure(
            PROVIDERS=providers or {"default": {"BASE_URL": model.base_url, "API_KEY": KEY}},
            MODEL_CLIENT={"ENABLED": True, **(client or {})},
            MODEL_SERVER={"ENABLED": True, **server},
        )
        worker = run(*agents)
        until(live_servers)
        return worker

    return serve


@pytest.fixture
def client(serve):
    serve()
    return fleet.openai(max_retries=0)


@pytest.fixture
def keyless(configure, monkeypatch):
    """Makes this process a client that knows no provider."""

    def keyless(**client):
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
        configure(PROVIDERS=None, MODEL_CLIENT={"ENABLED": True, **client})

    keyless()
    return keyless


@pytest.fixture
def server(celery, model, keyless):
    """Starts a Celery worker that serves models. The provider can tell servers apart by their keys."""

    def server(key=KEY, *, wait=True, settings=None, env=None, **options):
        own = {
            "AGENTS": [],
            "PROVIDERS": {"default": {"BASE_URL": model.base_url, "API_KEY": key}},
            "MODEL_SERVER": {"ENABLED": True, **options},
        }
        conf = django_settings.AGENTSPACES | own | (settings or {})
        return celery(wait=wait, env={"TEST_AGENTSPACES": json.dumps(conf), **(env or {})})

    return server

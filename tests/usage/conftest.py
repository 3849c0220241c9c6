import asyncio

import pytest

from agentspaces_django.group import connect, prepare
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.space.hub import hub
from agentspaces_django.usage import chores
from tests.admin.conftest import staff, visit  # noqa: F401
from tests.serving.conftest import serve  # noqa: F401
from tests.site.conftest import browser  # noqa: F401


@pytest.fixture
def tend():
    """Does one round of a worker's housekeeping."""

    def tend():
        block(connect(BLOCKING))
        asyncio.run_coroutine_threadsafe(chores.tend(block(prepare(BLOCKING))), hub().loop).result()

    return tend


@pytest.fixture
def quick_chores(monkeypatch):
    monkeypatch.setattr("agentspaces_django.runtime.worker.CHORE_INTERVAL", 0.05)


@pytest.fixture
def limits(configure, model):
    """Gives the provider more settings."""
    return lambda **more: configure(PROVIDERS={"default": {"BASE_URL": model.base_url, **more}})

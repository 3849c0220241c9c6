"""Each name says how the test must end. The provider is reached through a proxy on loopback."""

import asyncio
from contextlib import suppress

import pytest
from shop.agents import Errand, client

from agentspaces_django import agent, fleet, take
from agentspaces_django.exceptions import TaskFailed
from agentspaces_django.runtime.worker import Worker
from agentspaces_django.testing import ScriptedModel


@pytest.fixture(scope="module")
def warmed_up():
    fleet.chat("refused")


def test_fails_by_chat():
    fleet.chat("refused")


def test_fails_by_achat():
    asyncio.run(fleet.achat("refused"))


def test_fails_by_client():
    client.responses.create(model="any", input="refused")


def test_fails_though_swallowed():
    with suppress(BaseException):
        fleet.chat("refused")


def test_errs_in_a_fixture(warmed_up):
    pass


def test_passes_on_loopback(settings):
    with ScriptedModel("Hello") as model:
        settings.AGENTSPACES = {"PROVIDERS": {"default": {"BASE_URL": model.base_url}}}
        assert fleet.chat("Hi").text == "Hello"


@pytest.mark.live_model
def test_passes_when_marked():
    assert fleet.chat("marked").text == "Live"


@pytest.mark.live_model
def test_passes_when_marked_in_a_handler(fleet_test):
    @agent
    class Asker:
        @take(result_space=None)
        def ask(self, errand: Errand):
            return fleet.chat("marked, in a handler").text

    assert fleet.call(Errand()) == "Live"


def test_errs_when_its_crash_never_comes(fleet_test):
    fleet_test.crash(after_tools=1)


@pytest.mark.django_db(transaction=True)
def test_fails_though_a_worker_swallows_it(settings, fleet_redis):
    @agent
    class Asker:
        @take(result_space=None, attempts=1)
        def ask(self, errand: Errand):
            fleet.chat("refused")

    settings.AGENTSPACES = {**settings.AGENTSPACES, "REDIS_URL": fleet_redis.url}
    worker = Worker("test", "test")
    worker.start()
    with suppress(TaskFailed):
        fleet.call(Errand(), timeout=10)
    worker.drain(0)
    worker.join()

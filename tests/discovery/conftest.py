import pytest

from agentspaces_django.testing.inline import fleet_test

from .parts import Topics


@pytest.fixture
def topics(configure, monkeypatch):
    monkeypatch.setattr(Topics, "asked", [])
    monkeypatch.setattr(Topics, "trouble", None)
    configure(EMBEDDER={"TYPE": "tests.discovery.parts.Topics"})
    return Topics


@pytest.fixture
def inline(shared_redis, model, settings, declared):
    """`fleet_test` on the suite's own database, with only the agents that the test declares."""
    declared.clear()
    with fleet_test(shared_redis.url, model, settings) as made:
        yield made

import sys
from importlib import import_module

import pytest

from agentspaces_django.agents.registry import registry


@pytest.fixture(scope="session")
def django_db_setup():
    """`fleet_test` asks for a test database, and the suite has made its own."""


@pytest.fixture(scope="session")
def fleet_redis(shared_redis):
    return shared_redis


@pytest.fixture(autouse=True)
def no_other_agents(declared):
    declared.clear()
    registry.cache_clear()


@pytest.fixture
def example(fleet_test):
    """Imports an example afresh, which declares its agents for this test only, and scripts its model."""

    def example(name):
        sys.modules.pop(f"examples.{name}", None)
        module = import_module(f"examples.{name}")
        fleet_test.model.script = import_module(f"examples.scripts.{name}").reply
        return module

    return example

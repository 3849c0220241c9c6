import sys
from importlib import import_module

import pytest
from django.core.management import call_command
from django.test import modify_settings

from agentspaces_django.agents.registry import registry

DESK = {"append": "examples.support_desk"}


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


@pytest.fixture(scope="session")
def desk_tables(database):
    with modify_settings(INSTALLED_APPS=DESK):
        call_command("migrate", "support_desk", verbosity=0)


@pytest.fixture
def example(desk_tables, fleet_test, settings):
    """Imports an example afresh, which declares its agents for this test only, and scripts its model."""

    def example(name):
        if name == "support_desk":
            sys.modules.pop("examples.support_desk.agents", None)
            settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "examples.support_desk"]
        else:
            sys.modules.pop(f"examples.{name}", None)
        module = import_module(f"examples.{name}")
        fleet_test.model.script = import_module(f"examples.scripts.{name}").reply
        return module

    return example

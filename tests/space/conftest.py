import pytest

from agentspaces_django import fleet


@pytest.fixture
def space(configure):
    return fleet.space("work")

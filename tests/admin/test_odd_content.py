"""What another peer publishes, or someone leaves in Redis, takes no page down."""

from dataclasses import replace

import pytest

from agentspaces_django.admin.pages import url
from agentspaces_django.agents import directory
from agentspaces_django.agents.cards import Card, Skill
from agentspaces_django.space.faces import block
from tests.admin.task_scenes import EVERYTHING
from tests.trust.parts import store

SKILL = Skill("do", "", "work", "Odd", {"properties": {"n": {"type": "integer"}}}, {}, {}, [])


def publish(name, **changes):
    card = Card("local", name, "", (replace(SKILL, **changes),))
    card.__dict__["lanes"] = []  # Its publisher, of another version, saw nothing wrong.
    block(directory.publish(store(), [card]))


@pytest.mark.parametrize(
    "changes",
    [
        {"where": ["n ~ 3"]},
        {"space": 7},
        {"type": ["Odd"]},
        {"tags": 7},
        {"where": ["n > 3"], "input_schema": {"properties": 7}},
    ],
    ids=str,
)
def test_a_card_that_makes_no_sense_hides_no_other(staff, changes):
    publish("sound")
    publish("odd", **changes)
    client = staff(*EVERYTHING, "view_grant")

    for name in ("changelist", "tasks", "submit", "may"):
        response = client.get(url(name))
        assert response.status_code == 200
        assert "local/sound" in response.text and "errornote" not in response.text

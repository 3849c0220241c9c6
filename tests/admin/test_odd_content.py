"""What another peer publishes, or someone leaves in Redis, takes no page down."""

import time
from dataclasses import replace

import pytest

from agentspaces_django import fleet
from agentspaces_django.admin.pages import url
from agentspaces_django.agents import directory
from agentspaces_django.agents.cards import Card, Skill
from agentspaces_django.space.faces import block
from tests.admin.task_scenes import EVERYTHING, Idle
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


@pytest.mark.parametrize(
    ("name", "count"), [(b"odd", b"1"), (b"work:Idle \xff done", b"1"), (b"work:Idle local/a done", b"x")]
)
def test_a_tally_that_makes_no_sense_is_left_out(staff, shared_redis, name, count):
    key = f"{store().link.address.prefix}tallies:{int(time.time() // 10)}"
    shared_redis.client.hset(key, mapping={name: count, b"work:Idle local/b done": b"5"})

    assert 'id="total-done">5<' in staff("view_fleet").get(url("changelist")).text


def test_a_topic_that_is_not_text_is_passed_over(staff, shared_redis):
    fleet.submit(Idle(), space="work")
    shared_redis.client.sadd(f"{store().link.address.prefix}topics", b"work:\xff")

    assert "Idle" in staff("view_fleet").get(url("changelist")).text

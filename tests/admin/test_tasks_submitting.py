import re
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from django.contrib.admin.models import LogEntry
from pydantic import BaseModel, Field

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.admin.pages import url
from agentspaces_django.admin.tasks.schema_form import SchemaForm
from agentspaces_django.agents.cards import Skill
from tests.admin import task_scenes
from tests.admin.task_scenes import Chore, listed, text_of

operator = task_scenes.operator


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Address(BaseModel):
    zip: int


class Order(BaseModel):
    item: str = Field(min_length=2, description="What <b>to</b> buy")
    count: int = Field(3, ge=1)
    price: float | None = Field(1.5, gt=0)
    gift: bool = True
    insured: bool | None = None
    size: Size = Size.LARGE
    speed: Literal["slow", "fast"] = "slow"
    day: date | None = None
    at: datetime | None = None
    notes: list[str] = ["none"]
    address: Address | None = None
    tip: Decimal | None = None


@pytest.fixture
def shop(run):
    @agent
    class Shop:
        @take(result_space=None)
        def order(self, order: Order) -> dict:
            return {"owner": current_take().owner, **order.model_dump(mode="json")}

        @take(result_space=None, tags="lang=en", where="text != no")
        def tidy(self, chore: Chore) -> str:
            return "tidy"

    run(Shop)


def send(client, handler="order", nonce="", **values):
    data = {f"input.{name}": value for name, value in values.items()} | {"nonce": nonce}
    return client.post(f"{url('submit')}?agent=shop&handler={handler}", data)


def task_of(response):
    assert response.status_code == 302, text_of(response)
    return fleet.task(response.url.split("/")[-2])


def test_the_form_has_a_fitting_control_for_each_field(shop, operator):
    response = operator.get(url("submit"), {"agent": "shop"})
    form = response.context["form"]
    assert [(each.widget_type, each.value()) for each in form] == [
        ("textarea", None),
        ("number", 3),
        ("number", 1.5),
        ("checkbox", True),
        ("select", "null"),
        ("select", "2"),
        ("select", '"slow"'),
        ("date", None),
        ("datetime", None),
        ("textarea", '[\n  "none"\n]'),
        ("textarea", None),
        ("text", None),
    ]
    assert b"What &lt;b&gt;to&lt;/b&gt; buy" in response.content


def test_a_submitted_task_is_the_operators_and_has_what_was_typed(shop, operator, settings):
    settings.TIME_ZONE = "UTC"
    typed = {"item": "a\r\nb", "price": "", "insured": "false", "size": "1", "day": "2030-01-02"}
    typed["tip"] = "0.10"
    task = task_of(send(operator, **typed, at="2030-01-02T03:04", notes="[]", address='{"zip": 7}'))
    assert task.result(20) == {
        "owner": str(operator.user.pk),
        "item": "a\nb",
        "count": 3,
        "price": None,
        "gift": False,
        "insured": False,
        "size": 1,
        "speed": "slow",
        "day": "2030-01-02",
        "at": "2030-01-02T03:04:00Z",
        "notes": [],
        "address": {"zip": 7},
        "tip": "0.10",
    }
    assert LogEntry.objects.get(user=operator.user).object_repr == f"Task {task.id}"


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("item", "", "required"),
        ("item", "x", "too short"),
        ("count", "0", "minimum of 1"),
        ("count", "many", "whole number"),
        ("price", "-1", "minimum of 0"),
        ("size", "3", "valid choice"),
        ("day", "soon", "valid date"),
        ("notes", "[", "not JSON"),
        ("notes", "[NaN]", "not JSON"),
        ("notes", "[1]", "0: 1 is not of type"),
        ("address", '{"zip": "x"}', "zip: 'x' is not of type"),
        ("address", "{}", "'zip' is a required"),
    ],
)
def test_an_error_is_shown_at_its_field(name, value, error):
    skill = Skill("order", "", "work", "Order", Order.model_json_schema(), {}, {}, [])
    errors = SchemaForm(skill, {"input.item": "tea", f"input.{name}": value}).errors
    assert list(errors) == [f"input.{name}"]
    assert error in errors[f"input.{name}"][0]


def test_bad_input_sends_nothing(shop, operator):
    assert re.search("Count .*minimum of 1", text_of(send(operator, item="tea", count=0)))
    assert "takes only entries where text != no" in text_of(send(operator, "tidy", text="no"))
    assert send(operator, "nothing").status_code == 404
    assert listed(operator.get(url("tasks"))) == []


def test_a_task_gets_the_tags_that_its_handler_asks_for(shop, operator):
    assert task_of(send(operator, "tidy", text="yes")).result(20) == "tidy"


def test_a_double_click_makes_one_task(shop, operator):
    first, again, other = (task_of(send(operator, nonce="n", item=each)) for each in ("tea", "tea", "jam"))
    assert first == again != other


@pytest.mark.parametrize("inner", [{"$ref": "#/$defs/Missing"}, {"type": "nonsense"}])
def test_a_broken_schema_is_an_error_on_the_form(inner):
    skill = Skill("do", "", "work", "Odd", {"properties": {"a": inner}}, {}, {}, [])
    assert "schema" in SchemaForm(skill, {"input.a": "1"}).non_field_errors()[0]

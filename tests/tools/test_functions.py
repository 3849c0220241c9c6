import asyncio
import functools
import json
from datetime import date
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, Literal

import jsonschema
import pytest
from django.contrib.auth import get_user_model
from pydantic import BaseModel, Field

from agentspaces_django import fleet
from agentspaces_django.exceptions import Fail, InvalidInput
from agentspaces_django.testing import Call

if TYPE_CHECKING:
    from django.contrib.auth.models import User


@pytest.fixture(params=["chat", "achat"])
def use(request, model):
    """Has the model call a function, and gives what the model is told."""

    def use(function, **arguments):
        model.script = lambda asked: (
            Call(asked["tools"][0]["function"]["name"], arguments) if len(asked["messages"]) == 1 else "Done"
        )
        if request.param == "chat":
            return fleet.chat("Go", tools=[function]).messages[2]["content"]
        return asyncio.run(fleet.achat("Go", tools=[function])).messages[2]["content"]

    return use


def offered(model):
    return model.requests[0]["tools"][0]["function"]


class Tree(BaseModel):
    name: str
    below: list["Tree"] = []


class Unit(Enum):
    KNOTS = "knots"


def test_the_schema_keeps_its_meaning(use, model):
    def plant(
        tree: Tree,
        extra: dict[str, Any],
        depth: Annotated[int, Field(ge=1, description="In metres")] = 2,
        soil: Literal["clay", "sand"] = Field("clay", description="What it grows in"),
    ):
        """Plants a tree."""
        return [tree.below[0].below[0].name, extra, depth, soil]

    tree = {"name": "a", "below": [{"name": "b", "below": [{"name": "c"}]}]}

    assert json.loads(use(plant, tree=tree, extra={"k": [None]})) == ["c", {"k": [None]}, 2, "clay"]
    schema = offered(model)["parameters"]
    assert (offered(model)["description"], schema["required"]) == ("Plants a tree.", ["tree", "extra"])
    assert schema["properties"]["depth"].items() >= {"default": 2, "description": "In metres"}.items()
    assert schema["properties"]["soil"]["description"] == "What it grows in"
    fits = jsonschema.Draft202012Validator(schema).is_valid
    assert fits({"tree": tree, "extra": {"k": 1}})
    assert not fits({"tree": {"name": "a", "below": [{}]}, "extra": {}})
    assert not fits({"tree": tree, "extra": {}, "depth": 0})


def test_arguments_arrive_typed_whatever_they_are_called(use):
    def sail(day: date, /, json: Unit, _id: int, p0="untyped", *rest, model_config: tuple[int, int], **more):
        return repr((day, json, _id, p0, model_config))

    told = use(sail, model_config=[1, 2], _id=3, json="knots", day="2027-01-04")

    assert told == repr((date(2027, 1, 4), Unit.KNOTS, 3, "untyped", (1, 2)))


def test_bound_arguments_are_hidden_and_cannot_be_changed(use, model, user):
    def whoami(prefix: str, suffix: str, user: "User") -> "User | str":
        return prefix + get_user_model().objects.get(pk=user.pk).username + suffix

    tool = functools.partial(whoami, "<", user=user)

    assert use(tool, suffix=">") == f"<{user.username}>"
    assert list(offered(model)["parameters"]["properties"]) == ["suffix"]
    assert "Extra inputs" in use(tool, suffix=">", user=1)


def test_methods_and_decorated_functions_are_tools(use):
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    class Boat:
        @logged
        async def speed(self, unit: "Unit") -> Tree:
            await asyncio.sleep(0)
            return Tree(name=unit.value)

    assert json.loads(use(Boat().speed, unit="knots")) == {"name": "knots", "below": []}


def test_a_long_result_is_cut_and_says_so(use, configure):
    configure(TOOLS={"MAX_RESULT_CHARS": 100})

    def talk():
        return "é" * 101

    assert json.loads(use(talk)) == {"truncated": "Only the first 100 of 101 characters.", "start": "é" * 100}


def test_a_result_that_is_not_json_is_an_error(use):
    def leak():
        return object()

    with pytest.raises(Fail, match="result of tool leak cannot be stored as JSON"):
        use(leak)


def unknown(user: "User"): ...


def opaque(lock: asyncio.Lock): ...


@pytest.mark.parametrize(
    ("function", "error"),
    [(lambda: 1, "cannot name a tool"), (Tree, "is not a tool"), (unknown, "'User'"), (opaque, "opaque")],
)
def test_what_cannot_be_a_tool_is_refused(function, error):
    with pytest.raises(InvalidInput, match=error):
        fleet.chat("Go", tools=[function])

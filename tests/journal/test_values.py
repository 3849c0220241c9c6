import math
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Flag, StrEnum
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from django.contrib.auth import get_user_model
from django.db.models import Prefetch
from django.utils.safestring import mark_safe
from openai.types.chat import ChatCompletion
from pydantic import BaseModel, Field, HttpUrl, RootModel, field_validator
from rest_framework.utils.serializer_helpers import ReturnDict, ReturnList

from agentspaces_django import fleet
from agentspaces_django.journal.values import Unstorable, pack, unpack
from agentspaces_django.models import Token
from agentspaces_django.testing import Call, Say, replies

T = TypeVar("T")


class Colour(StrEnum):
    RED = "red"


class Access(Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: tuple


@dataclass(frozen=True, slots=True)
class Box:
    content: Any
    label: str = field(init=False, default="fragile")


class Page(BaseModel, Generic[T], extra="allow"):
    items: list[T]
    link: HttpUrl | None = Field(None, alias="href")
    anything: Any = None
    doubled: int = 0
    _hidden: int = 7

    @field_validator("doubled")
    @classmethod
    def double(cls, value):
        return 2 * value


VALUES = [
    None,
    [True, 1, 1.0, math.inf, 2**70, -(2**70), b"\xff", "\0\ud800👍"],
    {1: "a", (2, 3): "b", "c": {None: frozenset({1})}},
    ((), [()], {4}),
    datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    [datetime.now(UTC), datetime.now(), date.today(), time(1, 2, 3), timedelta(days=-1, microseconds=1)],
    [uuid4(), Decimal("0.10"), Path("/a/b"), ip_address("::1"), 1 + 2j],
    mark_safe("<b>"),
    [Colour.RED, Access.READ | Access.WRITE, fleet.Status.DONE],
    [OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1])],
    Point(1, (2,)),
    Box(Box({1})),
    Page(items=[Box(1)], href="https://example.org/a", anything=date.today(), doubled=2, more=(1,)),
    Page[Colour](items=["red"]),
    RootModel[list[int]]([1]),
    fleet.task("0" * 32),
    ChatCompletion.construct(**replies.completion(Say("Hi", [Call("f")], fields={"odd": 1}), {})),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_equal_and_of_the_same_types(value):
    again = unpack(pack(value))

    assert again == value
    assert (type(again), repr(again)) == (type(value), repr(value))


@pytest.mark.parametrize("parameter", [int | None, Annotated[int, "a note"], Literal[1]])
def test_a_generic_model_comes_back_equal_whatever_its_parameter(parameter):
    assert unpack(pack(Page[parameter](items=[1]))) == Page[parameter](items=[1])


@dataclass
class Rectangle:
    side: int

    def __post_init__(self):
        self.area = self.side**2


def test_a_dataclass_keeps_what_it_worked_out():
    assert unpack(pack(Rectangle(3))).area == 9


def test_a_serializers_data_is_plain_data():
    assert unpack(pack(ReturnList([ReturnDict(a=1, serializer=None)], serializer=None))) == [{"a": 1}]


def test_instances_that_refer_to_each_other_are_stored_once(user):
    Token.objects.bulk_create(Token(user=user, digest=uuid4().hex) for _ in range(30))
    tokens = Prefetch("agentspaces_tokens", to_attr="tokens")
    user = get_user_model().objects.prefetch_related(tokens).get(pk=user.pk)

    again = unpack(pack(user))

    assert again.tokens == user.tokens and again.tokens[0].user == user
    assert len(pack(user)) < 30 * 500


def local_model():
    class Local(BaseModel):
        pass

    return Local()


def loop():
    held = []
    held.append((held,))
    return held


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: iter([]), "holds a list_iterator"),
        (lambda: defaultdict(lambda: 1), "holds a defaultdict"),
        (lambda: get_user_model().objects.all(), "holds a QuerySet"),
        (lambda: Box(len), "holds a builtin_function"),
        (local_model, "Local must be defined at the top of a module"),
        (loop, "contains itself"),
    ],
)
def test_what_would_not_come_back_the_same_is_refused(make, reason):
    with pytest.raises(Unstorable, match=reason):
        pack(make())

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from agentspaces_django.exceptions import InvalidInput


class Place(BaseModel):
    city: str


class Finding(BaseModel):
    id: str
    size: int = 0
    score: float = 0
    price: Decimal = Decimal(0)
    title: str = ""
    level: Literal["low", "high"] = "low"
    kind: Literal["finding"] = "finding"
    open: bool = False
    seen: datetime | None = None
    due: date | None = None
    took: timedelta = timedelta(0)
    place: Place | None = None
    extra: dict[str, Any] = {}
    notes: list[str] = []


FINDINGS = [
    Finding(id="a", size=9, score=0.1, price="9.50", title="9", seen="2030-01-01T12:00+02:00", took=540),
    Finding(id="b", size=10, price="10", title="10", level="high", open=True, extra={"x": True}, took=7200),
    Finding(
        id="c", size=-1, title="x, y and z", place={"city": "São Paulo"}, extra={"x": 1}, due="2030-02-01"
    ),
]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("size = 9", "a"),
        ("size==9.0", "a"),
        ("size != 9", "bc"),
        ("size < 10", "ac"),
        ("size <= -1", "c"),
        ("size > 9", "b"),
        ("size >= 9", "ab"),
        ("size in 9, 10", "ab"),
        ("size IN [9, -1,]", "ac"),
        ("score = 0.1", "a"),
        ("price > 9.6", "b"),
        ("price = 9.5", "a"),
        ("title < 9", "b"),
        ("title = 'x, y and z'", "c"),
        ("title in ('x, y and z', 9)", "ac"),
        ("level = high", "b"),
        ("open = true", "b"),
        ("seen < 2030-01-01T11:00Z", "a"),
        ("seen = null", "bc"),
        ("due > 2030-01-15", "c"),
        ("took > PT10M", "b"),
        ("place.city = São Paulo", "c"),
        ("extra.x = 1", "c"),
        ("extra.x = true", "b"),
        ("size in 9, 10 and level = low", "a"),
        (["size > 0", "open = false"], "a"),
    ],
)
def test_where(space, where, ids):
    for each in FINDINGS:
        space.write(each)
    assert "".join(each.id for each in space.read_all(Finding, where=where)) == ids
    assert "".join(held.entry.id for held in iter(lambda: space.take(Finding, where=where), None)) == ids


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("", "field OP value"),
        ("size", "field OP value"),
        ("size => 3", "field OP value"),
        ("size = 1 or size = 2", "field OP value"),
        ("szie = 3", "Did you mean 'size'"),
        ("place.town = x", "no field 'town'"),
        ("size > big", "not a number"),
        ("size = sNaN", "not a number"),
        ("size > null", "null"),
        ("level = hihg", "Did you mean 'high'"),
        ("kind = other", "never 'other'"),
        ("open = yes", "true or false"),
        ("seen > yesterday", "yesterday"),
        ("due > tomorrow", "tomorrow"),
        ("took > long", "long"),
        ("notes = x", "can be compared"),
        ({"size": 3}, "Give text"),
    ],
)
def test_a_clause_that_cannot_work_is_refused(space, where, cause):
    with pytest.raises(InvalidInput, match=cause):
        space.read(Finding, where=where)


@pytest.mark.parametrize(
    ("tags", "ids"),
    [("lang", "ab"), ("lang=en", "a"), ("lang, urgent", "b"), (["lang=en", "urgent"], ""), ({"n": 1}, "a")],
)
def test_tags(space, tags, ids):
    space.write(Finding(id="a"), tags={"lang": "en", "n": 1})
    space.write(Finding(id="b"), tags=["lang=fr", "urgent"])
    space.write(Finding(id="c"))
    assert "".join(each.id for each in space.read_all(Finding, tags=tags)) == ids
    assert "".join(held.entry.id for held in iter(lambda: space.take(Finding, tags=tags), None)) == ids


def test_an_entry_older_than_a_field_is_filtered_by_its_default(space):
    class Old(BaseModel):
        __entry_type__ = "Finding"
        id: str

    space.write(Old(id="a"))
    assert space.read(Finding, where="level != low") is None
    assert space.take(Finding, where="level = low and size < 1").entry == Finding(id="a")

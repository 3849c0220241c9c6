import math
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, ConfigDict, Field

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import InvalidInput, TaskFailed


class Note(BaseModel):
    text: str
    n: int = 1


@dataclass
class Memo:
    text: str
    n: int = 1


class Point(BaseModel, frozen=True):
    x: int


class Rich(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    id: UUID = Field(alias="ID")
    when: datetime
    price: Decimal
    limit: float
    huge: int
    pair: tuple[int, str]
    groups: dict[int, set[str]]
    points: set[Point]
    free: dict[str, Any]
    data: bytes


@pytest.fixture
def mirror():
    @agent
    class Mirror:
        @take(where="n = 1", result_space=None)
        def note(self, note: Note):
            current_take().emit(note.text[:100])
            return note

        @take
        def memo(self, memo: Memo):
            return {"text": memo.text}

    return Mirror


@pytest.mark.parametrize(
    "text", ["", "\0", "👩‍👩‍👧 e\u0301 \u2028 \uffff שלום", "\\ud800", "a\ud800 👍 \udfff"], ids=ascii
)
def test_any_text_survives(run, mirror, text):
    run(mirror)
    task = fleet.submit(Note(text=text), key=f"key {text}")
    assert task.result(20).text == text
    assert fleet.call(Memo(text), 20) == fleet.call({"text": text}, 20, type="Memo") == {"text": text}
    shown = text.replace("\ud800", "\ufffd").replace("\udfff", "\ufffd")
    assert [event.data for event in task.events()] == [None, shown, {"text": shown, "n": 1}]


def test_tags_and_owners_keep_their_text(space):
    space.write(Note(text=""), tags={"név": "\0👍, a=b"}, owner="ü👍")
    held = space.take(Note, tags={"név": "\0👍, a=b"})
    assert (held.tags, held.owner) == ({"név": "\0👍, a=b"}, "ü👍")


@pytest.mark.parametrize("text", ["plain", "\ud800"], ids=ascii)
def test_typed_fields_survive(space, text):
    entry = Rich(
        ID=uuid4(),
        when=datetime.now(UTC),
        price=Decimal("0.10"),
        limit=math.inf,
        huge=2**80,
        pair=(1, "a"),
        groups={1: {"b", "a"}},
        points={Point(x=1), Point(x=2)},
        free={"a": [None, 1.5, text]},
        data=b"text",
    )
    space.write(entry)
    assert space.read(Rich) == entry


def test_large_entries_pass_up_to_the_limit(run, mirror, space):
    run(mirror)
    for size in (2**16 - 18, 2**16, 2**19, 2**25 - 100):
        assert len(fleet.call(Note(text="x" * size), 60).text) == size
    with pytest.raises(InvalidInput, match="limit of 32 MiB"):
        fleet.submit(Note(text="x" * 2**25, n=2))
    assert space.read(Note) is None


def test_waiting_entries_survive_a_new_optional_field_and_fail_visibly_otherwise(run, space):
    class Newer(BaseModel):
        __entry_type__ = "Memo"
        text: int
        urgent: bool = False

    @agent
    class Reader:
        @take(attempts=1, where="urgent = false")
        def read(self, memo: Newer):
            return memo.text

    unfit, fit = space.write(Memo("seven")), space.write(Memo("7"))
    run(Reader)
    assert fit.result(20) == 7
    with pytest.raises(TaskFailed, match="not a valid Memo: text"):
        unfit.result(20)

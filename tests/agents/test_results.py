import threading
from typing import Any

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, computed_field, field_serializer

from agentspaces_django import Entries, Motion, Tagged
from agentspaces_django.agents.results import result_schema
from agentspaces_django.agents.returns import encode_entry
from agentspaces_django.space.payloads import dump, parse


class Parcel(BaseModel):
    grams: int = Field(serialization_alias="g")
    code: int = 7

    @computed_field
    def kilos(self) -> float:
        return self.grams / 1000

    @field_serializer("code")
    def as_text(self, code):
        return str(code)


PARCEL = Parcel(grams=5)
RESULTS = {
    "entry": parse(encode_entry(PARCEL).payload),
    "list": parse(dump([PARCEL])),
    "proposal": parse(encode_entry(Motion("a", "Why?", quorum=1).answer()).payload),
    "none": None,
    "number": 3,
}


@pytest.mark.parametrize(
    ("hint", "fitting"),
    [
        (Parcel, {"entry"}),
        (Tagged[Parcel] | None, {"entry", "none"}),
        (list[Parcel], {"list"}),
        (Parcel | list[Parcel] | int, {"entry", "list", "number"}),
        (Entries, {"list"}),
        (Motion | Parcel, {"proposal", "entry"}),
        (int, {"number"}),
        (type(None), {"none"}),
        (Any, set(RESULTS)),
        (Tagged, set(RESULTS)),
        (threading.Event, set(RESULTS)),
    ],
)
def test_a_result_schema_allows_what_the_hint_does_as_callers_get_it(hint, fitting):
    validator = Draft202012Validator(result_schema(hint))
    assert {name for name, result in RESULTS.items() if validator.is_valid(result)} == fitting

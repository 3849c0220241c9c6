"""Structured output: asks for JSON of a type, and reads it."""

import re
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, create_model

from ..exceptions import InvalidInput
from ..tools.tool import object_schema

_FENCE = re.compile(r"\s*```(?:json)?\s*(.*?)\s*```\s*", re.DOTALL)


class Output:
    def __init__(self, wanted: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(wanted)
            schema = object_schema(self._adapter.json_schema())
            # Providers want an object at the root, so a list or a number goes inside one.
            self._wrapped = schema.get("type") != "object"
            if self._wrapped:
                self._adapter = TypeAdapter(create_model("Answer", value=(wanted, ...)))
                schema = self._adapter.json_schema()
        except PydanticUserError as error:
            raise InvalidInput(f"output={wanted!r} cannot be given as JSON: {error.message}") from None
        name = re.sub(r"[^A-Za-z0-9_-]", "_", schema.get("title", "Answer"))[:64]
        # Strict mode would make every field required, and forbid dicts.
        self.response_format = {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}

    def parse(self, text: str) -> Any:
        fenced = _FENCE.fullmatch(text)
        parsed = self._adapter.validate_json(fenced[1] if fenced else text)
        return parsed.value if self._wrapped else parsed


@lru_cache(maxsize=256)
def output_of(wanted: Any) -> Output:
    return Output(wanted)

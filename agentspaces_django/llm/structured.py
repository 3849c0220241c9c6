"""Structured output: asks for JSON of a type, and reads it."""

import re
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, create_model

from ..exceptions import InvalidInput
from ..tools.tool import object_schema

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Output:
    def __init__(self, wanted: Any) -> None:
        if isinstance(wanted, dict | list):
            raise InvalidInput(
                f"output={wanted!r:.80} cannot be given as JSON, as it is not a type. "
                f"For a schema of your own, pass response_format=."
            )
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
        fenced = _FENCE.fullmatch(text.strip())
        parsed = self._adapter.validate_json(fenced[1] if fenced else text)
        return parsed.value if self._wrapped else parsed


_cached = lru_cache(maxsize=256)(Output)


def output_of(wanted: Any) -> Output:
    try:
        hash(wanted)
    except TypeError:
        return Output(wanted)
    return _cached(wanted)

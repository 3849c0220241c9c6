"""Text from cards is a model's input, and may be another peer's."""

import re
from typing import Any

MAX_DESCRIPTION = 1024

# Controls but for tab and newline, and what an operator who reads the card would not see: marks of
# direction, zero-width spaces and tag characters. The joiners stay, as some scripts need them.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e01ef]"
)

_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs")
_DATA = ("const", "enum", "default")


def printable(text: str, most: int = MAX_DESCRIPTION) -> str:
    return _HIDDEN.sub("", text)[:most]


def printable_schema(schema: Any) -> Any:
    """`schema` with its titles and descriptions printable. It accepts the same data."""
    if isinstance(schema, list):
        return list(map(printable_schema, schema))
    if not isinstance(schema, dict):
        return schema
    cleaned: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            cleaned[key] = {name: printable_schema(each) for name, each in value.items()}
        elif key in ("title", "description", "$comment") and isinstance(value, str):
            cleaned[key] = printable(value)
        else:
            cleaned[key] = value if key in _DATA else printable_schema(value)
    return cleaned

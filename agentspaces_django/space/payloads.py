"""JSON in and out. pydantic's is fast but refuses lone surrogates, so those take the standard library's."""

import json
import re
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python

_SURROGATE = re.compile(rb"\\ud[89a-f][0-9a-f]{2}")


def has_surrogate(payload: bytes) -> bool:
    return bool(_SURROGATE.search(payload))


def _text_of_lazy(value: object) -> str:
    if type(value).__name__ != "__proxy__":  # What Django's gettext_lazy gives.
        raise ValueError(f"it holds a {type(value).__qualname__}")
    return str(value)


def dump(value: object) -> bytes:
    try:
        return to_json(value, fallback=_text_of_lazy)
    except ValueError as error:
        if "surrogates not allowed" not in str(error):
            raise
    return json.dumps(value, default=to_jsonable_python, separators=(",", ":")).encode()


def parse(payload: bytes) -> Any:
    try:
        return from_json(payload)
    except ValueError:
        if not has_surrogate(payload):
            raise
    return json.loads(payload)


def parse_for_display(payload: bytes) -> Any:
    """Data that UTF-8 can hold: each lone surrogate becomes U+FFFD."""
    if not has_surrogate(payload):
        return from_json(payload)
    text = json.dumps(json.loads(payload), ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))

"""Turns as they are stored.

A provider refuses a whole request for one bad message in its history, and a refused turn adds nothing, so the
window would never move past it. Whatever a turn held, only messages that are accepted leave this module.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json

from ..conf import settings

Message = dict[str, Any]

NOTHING = "[Nothing]"
_ATTACHMENT = "[An attachment was left out.]"
_CUT = "\n[The rest was left out.]"

_DEEPEST = 20
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

# These expire, are only for output, or are refused anywhere but near the end of a request.
_FOR_ONE_REQUEST = frozenset(
    {"annotations", "audio", "cache_control", "function_call", "parsed", "partial", "prefix", "refusal"}
)
_STANDARD = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})


def well_formed(call: Message) -> Message:
    """A call as it is sent back. Providers refuse a history that holds their own model's malformed calls."""
    function = call["function"]
    name = re.sub(r"[^A-Za-z0-9_-]", "_", str(function.get("name") or ""))[:64] or "unnamed"
    arguments = function.get("arguments")
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    try:
        is_object = isinstance(from_json(arguments, allow_inf_nan=False), dict)
    except (ValueError, TypeError):
        is_object = False
    return call | {"function": function | {"name": name, "arguments": arguments if is_object else "{}"}}


def size(data: object) -> int:
    """In characters. Escapes do not count, as the model never sees them."""
    if isinstance(data, dict):
        return sum(len(name) + size(value) for name, value in data.items())
    return sum(map(size, data)) + len(data) if isinstance(data, list) else len(str(data))


def _plain(value: object, depth: int = 0) -> Any:
    """Data that any JSON parser takes."""
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_none=True)
    if value is None or depth > _DEEPEST or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, Mapping):
        return {_plain(str(name)): _plain(each, depth + 1) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, depth + 1) for each in value]
    return value if isinstance(value, int | float) else _UNSENDABLE.sub("\ufffd", str(value))


def _part(part: object, role: str) -> Message | None:
    """A link or a file id may stop working, so the only attachments that stay are inline images."""
    if not isinstance(part, dict):
        part = {"text": part}
    image = part.get("image_url")
    if role == "user" and isinstance(image, dict) and str(image.get("url")).startswith("data:image/"):
        return {"type": "image_url", "image_url": image}
    text = part.get("text")
    if not isinstance(text, str):
        text = _ATTACHMENT if role != "assistant" else ""
    return {"type": "text", "text": text} if text.strip() else None


def parts(message: Message) -> list[Message]:
    content = message.get("content")
    given = content if isinstance(content, list) else [] if content is None else [content]
    return [part for each in given if (part := _part(each, message["role"]))]


def _content(message: Message, limit: int) -> str | list[Message]:
    found = parts(message)
    if any("image_url" in each for each in found) and size(found) <= limit:
        return found
    text = "\n".join(each.get("text", _ATTACHMENT) for each in found)
    return text if len(text) <= limit else text[: limit - len(_CUT)] + _CUT


def _groups(messages: list[Message]) -> Iterator[list[Message]]:
    """Each message, with the tool results that follow it."""
    group: list[Message] = []
    for message in messages:
        if message["role"] != "tool" and group:
            yield group
            group = []
        group.append(message)
    if group:
        yield group


def _answered(calls: object, results: list[Message]) -> Iterator[tuple[Message, Message]]:
    """Each call that has a result, with it. Calls that share an id take their results in order."""
    by_id: dict[str, list[Message]] = {}
    for result in results:
        by_id.setdefault(str(result.get("tool_call_id")), []).append(result)
    for call in calls if isinstance(calls, list) else ():
        is_call = isinstance(call, dict) and isinstance(call.get("function"), dict)
        if is_call and (waiting := by_id.get(call_id := str(call.get("id")))):
            kept = {name: value for name, value in call.items() if name not in ("index", "cache_control")}
            yield well_formed(kept | {"id": call_id, "type": "function"}), waiting.pop(0)


def _mended(first: Message, results: list[Message], limit: int) -> list[Message]:
    message = {"role": first["role"], "content": _content(first, limit)}
    if isinstance(name := first.get("name"), str) and _LEGAL_NAME.fullmatch(name):
        message["name"] = name
    if first["role"] == "user":
        return [message | {"content": message["content"] or NOTHING}]
    fields = {name: first[name] for name in first if name not in _STANDARD and name not in _FOR_ONE_REQUEST}
    pairs = list(_answered(first.get("tool_calls"), results))
    if not pairs:
        # A provider insists on having its own fields back only beside calls, so here they may give way.
        return [
            message
            | {"content": message["content"] or NOTHING}
            | (fields if size(fields) <= limit // 4 else {})
        ]
    limit = min(limit, settings().memory.max_tool_chars)
    return [
        message | fields | {"content": message["content"] or None, "tool_calls": [call for call, _ in pairs]},
        *(
            {"role": "tool", "tool_call_id": call["id"], "content": _content(result, limit) or NOTHING}
            for call, result in pairs
        ),
    ]


def mend(messages: list[Message], limit: int) -> list[list[Message]]:
    """Each message, cut to `limit` characters, with the results of its calls.

    Only calls that have a result stay, and results that have a call. System messages belong to the code.
    """
    return [
        _mended(first, results, limit)
        for first, *results in _groups(messages)
        if first["role"] in ("user", "assistant")
    ]


def encode(turn: list[Message]) -> bytes:
    groups = mend(_plain(turn), settings().memory.max_chars)
    return json.dumps([message for group in groups for message in group], ensure_ascii=False).encode()


def decode(data: bytes) -> list[Message]:
    messages: list[Message] = json.loads(data)
    return messages

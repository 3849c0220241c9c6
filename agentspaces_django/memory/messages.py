"""Turns as they are stored, and the window of them that a model is shown.

A provider refuses a whole request for one bad message in its history, and a refused turn adds nothing, so the
window would never move past it. Whatever a turn held, what leaves this module is a history that is accepted.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..conf import settings
from ..exceptions import ToolError
from ..space.payloads import parse_for_display
from ..tools.tool import parse_arguments

Message = dict[str, Any]


def well_formed(call: Message) -> Message:
    """A call as it is sent back. Providers refuse a history that holds their own model's malformed calls."""
    function = call["function"]
    name = re.sub(r"[^A-Za-z0-9_-]", "_", function["name"])[:64] or "unnamed"
    try:
        arguments = function["arguments"] if parse_arguments(function["arguments"]) else "{}"
    except ToolError:
        arguments = "{}"
    return call | {"function": function | {"name": name, "arguments": arguments}}


def _size(data: object) -> int:
    return len(json.dumps(data, ensure_ascii=False))


def _clipped(content: Any, limit: int) -> Any:
    if isinstance(content, list) and content:
        if _size(content) <= limit:
            return content
        parts = (part.get("text") if isinstance(part, dict) else None for part in content)
        content = "\n".join(
            each if isinstance(each, str) else "[An attachment was left out.]" for each in parts
        )
    if not isinstance(content, str) or not content.strip():
        return "[Nothing]"
    if len(content) > limit:
        return f"{content[:limit]}\n[{len(content) - limit} more characters were left out.]"
    return content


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


def _mended(group: list[Message], limit: int, tool_limit: int) -> list[Message]:
    """Only calls that have a result, and results that have a call."""
    first, *rest = group
    if first["role"] not in ("user", "assistant"):
        return []
    results = {each.get("tool_call_id"): each for each in rest}
    calls = [each for each in first.get("tool_calls") or () if each.get("id") in results]
    first = {name: value for name, value in first.items() if name != "tool_calls"}
    if first.get("content") or not calls:
        first["content"] = _clipped(first.get("content"), limit)
    if not calls:
        return [first if _size(first) <= 2 * limit else {"role": first["role"], "content": first["content"]}]
    answers = [results[call["id"]] for call in calls]
    answers = [each | {"content": _clipped(each.get("content"), tool_limit)} for each in answers]
    return [
        first | {"tool_calls": [well_formed(each) if "function" in each else each for each in calls]},
        *answers,
    ]


def _mend(messages: list[Message], limit: int) -> list[list[Message]]:
    tool_limit = min(limit, settings().memory.max_tool_chars)
    return [mended for group in _groups(messages) if (mended := _mended(group, limit, tool_limit))]


def encode(turn: list[Message]) -> bytes:
    """System messages belong to the code, and are not stored."""
    groups = _mend(turn, settings().memory.max_chars)
    return json.dumps([message for group in groups for message in group]).encode()


def decode(data: bytes) -> list[Message]:
    messages: list[Message] = parse_for_display(data)
    return messages


class Window:
    """Is given turns newest first, and keeps what fits."""

    def __init__(self) -> None:
        conf = settings().memory
        self._messages, self._chars, self._limit = conf.max_messages, conf.max_chars, conf.max_chars // 4
        self.history: list[Message] = []

    def add(self, turn: list[Message]) -> bool:
        """Whether there may be room for an older turn. One that is too long loses its middle."""
        groups = _mend(turn, self._limit)
        while groups and groups[0][0]["role"] != "user":
            del groups[0]
        if not groups:
            return True
        opening, *rest = groups
        kept = rest[-1:]
        if not self._fits([*opening, *(kept[0] if kept else [])]):
            return not self.history  # One turn that can never fit must not hide those before it.
        for group in reversed(rest[:-1]):
            if self._fits(group):
                kept.insert(0, group)
        self.history[:0] = [message for group in (opening, *kept) for message in group]
        return self._messages >= 2

    def _fits(self, messages: list[Message]) -> bool:
        """If they do, their room is taken."""
        size = _size(messages)
        if fits := len(messages) <= self._messages and size <= self._chars:
            self._messages -= len(messages)
            self._chars -= size
        return fits

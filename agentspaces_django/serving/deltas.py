"""Puts a streamed reply together. Providers differ: it is lenient, and keeps unknown fields."""

import json
from contextlib import suppress
from typing import Any

Message = dict[str, Any]

# The finish reasons with which vLLM, OpenRouter and DeepSeek end a reply that their engine gave up on.
ABORTED = frozenset({"abort", "error", "insufficient_system_resource"})

# Some providers repeat these in every chunk. All other text arrives in pieces.
_WHOLE = frozenset({"role", "id", "type", "index", "format", "name"})


def text_in(content: object) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


class _Pieces(list[str]):
    """Text that is still arriving. Joining it once keeps a long reply linear."""


def merge(into: Message, delta: Message) -> None:
    for key, value in delta.items():
        held = into.get(key)
        if value is None or (key in _WHOLE and held):
            continue
        if isinstance(value, str) and key not in _WHOLE:
            if isinstance(held, _Pieces):
                held.append(value)
            else:
                into[key] = _Pieces([value])
        elif isinstance(value, dict):
            if not isinstance(held, dict):
                held = into[key] = {}
            merge(held, value)
        elif isinstance(value, list) and type(held) is list:
            held.extend(value)
        else:
            into[key] = value


def joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    return {key: joined(each) for key, each in value.items()} if isinstance(value, dict) else value


def _is_whole(arguments: Any) -> bool:
    if isinstance(arguments, _Pieces) and (text := "".join(arguments)).rstrip().endswith("}"):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(text)
    return isinstance(arguments, dict)


def _starts_another(call: Message, delta: Message) -> bool:
    """Neither index nor id can be relied on, and some providers repeat the name in every piece."""
    held, function = call.get("function") or {}, delta.get("function") or {}
    if not function.get("name") or not held.get("name"):
        return False
    if delta.get("id") and call.get("id"):
        return bool(delta["id"] != call["id"])
    if function["name"] != held["name"]:
        return True
    return bool(delta.get("index") is None or function.get("arguments")) and _is_whole(held.get("arguments"))


class ToolCalls:
    def __init__(self) -> None:
        self.calls: list[Message] = []
        self._by_index: dict[int, Message] = {}

    def add(self, delta: Message) -> int:
        """Takes in a piece of a call, and gives that call's position."""
        merge(call := self._call_for(delta), delta)
        return next(position for position, each in enumerate(self.calls) if each is call)

    def _call_for(self, delta: Message) -> Message:
        index, call_id = delta.get("index"), delta.get("id")
        call = self._by_index.get(index) if index is not None else self.calls[-1] if self.calls else None
        if call and call_id and call.get("id") != call_id:
            call = next((each for each in self.calls if each.get("id") == call_id), call)
        if call is None or _starts_another(call, delta):
            self.calls.append(call := {})
        if index is not None:
            self._by_index[index] = call
        return call


def text_of(events: bytes) -> str:
    """The text in the events of a chat completion, or of a response."""
    texts = []
    for line in events.splitlines():
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            event = json.loads(line.removeprefix(b"data:"))
            if event.get("type") == "response.output_text.delta":
                texts.append(str(event["delta"]))
            elif not event["choices"][0].get("index"):
                texts.append(text_in(event["choices"][0]["delta"]["content"]))
    return "".join(texts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

"""Reads a provider's reply, whole or streamed. Providers differ: it is lenient, and keeps unknown fields."""

import codecs
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..exceptions import ModelError
from ..space.envelope import new_id

Message = dict[str, Any]

# Some providers repeat these in every chunk. All other text arrives in pieces.
_WHOLE = frozenset({"role", "id", "type", "index", "format", "name"})


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )


@dataclass(frozen=True)
class Turn:
    """One reply. `message` is fit to be sent back."""

    message: Message
    finish_reason: str | None
    usage: Usage

    @property
    def text(self) -> str:
        return _text(self.message.get("content"))


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _whole_characters(value: Any) -> Any:
    """JSON escapes can split an emoji between two chunks, or leave half of one."""
    if isinstance(value, str):
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if isinstance(value, dict):
        return {key: _whole_characters(each) for key, each in value.items()}
    return [_whole_characters(each) for each in value] if isinstance(value, list) else value


def _turn(message: Message, finish_reason: str | None, usage: Any) -> Turn:
    message = {key: value for key, value in _whole_characters(message).items() if value not in (None, [])}
    # Providers refuse a message that has neither content nor calls.
    message = {"content": None if "tool_calls" in message else "", **message, "role": "assistant"}
    ids = set()
    for call in message.get("tool_calls", ()):
        call.pop("index", None)
        call.setdefault("type", "function")
        if not call.get("id") or call["id"] in ids:
            call["id"] = f"call_{new_id()[:24]}"
        ids.add(call["id"])
        function = call["function"] = call.get("function") or {}
        function["name"] = str(function.get("name") or "")
        arguments = function.get("arguments") or "{}"
        function["arguments"] = arguments if isinstance(arguments, str) else json.dumps(arguments)
    usage = usage or {}
    counted = Usage(1, usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0)
    return Turn(message, finish_reason, counted)


def whole_turn(reply: Any) -> Turn:
    choices = reply.get("choices") if isinstance(reply, dict) else None
    if not choices or not isinstance((choices[0] or {}).get("message"), dict):
        raise ModelError(f"The provider's reply is not a chat completion: {reply!r:.300}")
    return _turn(choices[0]["message"], choices[0].get("finish_reason"), reply.get("usage"))


class _Pieces(list[str]):
    """Text that is still arriving. Joining it once keeps a long reply linear."""


def _merge(into: Message, delta: Message) -> None:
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
            _merge(held, value)
        elif isinstance(value, list) and type(held) is list:
            held.extend(value)
        else:
            into[key] = value


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    return {key: _joined(each) for key, each in value.items()} if isinstance(value, dict) else value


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


class StreamedTurn:
    def __init__(self) -> None:
        self._message: Message = {}
        self._calls: list[Message] = []
        self._by_index: dict[int, Message] = {}
        self._finish_reason: str | None = None
        self._usage: Any = None
        self._decoder = codecs.getincrementaldecoder("utf-16-le")("replace")

    def add(self, chunk: object) -> str:
        """Takes in a chunk, and gives the text that it adds."""
        if not isinstance(chunk, dict):
            return ""
        self._usage = chunk.get("usage") or self._usage
        text = ""
        for choice in chunk.get("choices") or ():
            if not choice or choice.get("index"):
                continue
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            delta = dict(choice.get("delta") or {})
            for call in delta.pop("tool_calls", None) or ():
                _merge(self._call_for(call), call)
            if delta.get("content") is not None:
                text = delta["content"] = _text(delta["content"])
            _merge(self._message, delta)
        return self._decoder.decode(text.encode("utf-16-le", "surrogatepass"), bool(self._finish_reason))

    def _call_for(self, delta: Message) -> Message:
        index, call_id = delta.get("index"), delta.get("id")
        call = self._by_index.get(index) if index is not None else self._calls[-1] if self._calls else None
        if call and call_id and call.get("id") != call_id:
            call = next((each for each in self._calls if each.get("id") == call_id), call)
        if call is None or _starts_another(call, delta):
            self._calls.append(call := {})
        if index is not None:
            self._by_index[index] = call
        return call

    def finish(self) -> Turn:
        if not self._finish_reason:
            raise ModelError("The provider's stream broke off before the reply was finished.")
        message = _joined(self._message) | {"tool_calls": [_joined(call) for call in self._calls]}
        return _turn(message, self._finish_reason, self._usage)

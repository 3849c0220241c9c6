"""Reads a provider's reply, whole or streamed. Providers differ: it is lenient, and keeps unknown fields."""

import codecs
import json
from dataclasses import dataclass
from typing import Any

from ..exceptions import ModelError
from ..serving.deltas import ABORTED, Message, ToolCalls, joined, merge, text_in
from ..serving.dialects import error_in
from ..space.envelope import new_id

__all__ = ["Message", "StreamedTurn", "Turn", "Usage", "whole_turn"]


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
        return text_in(self.message.get("content"))


def _whole_characters(value: Any) -> Any:
    """JSON escapes can split an emoji between two chunks, or leave half of one."""
    if isinstance(value, str):
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if isinstance(value, dict):
        return {key: _whole_characters(each) for key, each in value.items()}
    return [_whole_characters(each) for each in value] if isinstance(value, list) else value


def _refuse_errors(reply: Any) -> None:
    """Some providers send an error with status 200, in a form that the SDK does not know."""
    if error := error_in(reply):
        raise ModelError(f"The provider sent an error: {error['message']:.300}")


def _turn(message: Message, finish_reason: str | None, usage: Any) -> Turn:
    if finish_reason in ABORTED:
        raise ModelError(f"The model's reply was cut short, with finish_reason {finish_reason!r}.")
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
    _refuse_errors(reply)
    choices = reply.get("choices") if isinstance(reply, dict) else None
    if not choices or not isinstance((choices[0] or {}).get("message"), dict):
        raise ModelError(f"The provider's reply is not a chat completion: {reply!r:.300}")
    return _turn(choices[0]["message"], choices[0].get("finish_reason"), reply.get("usage"))


class StreamedTurn:
    def __init__(self) -> None:
        self._message: Message = {}
        self._calls = ToolCalls()
        self._finish_reason: str | None = None
        self._usage: Any = None
        self._decoder = codecs.getincrementaldecoder("utf-16-le")("replace")

    def add(self, chunk: object) -> str:
        """Takes in a chunk, and gives the text that it adds."""
        _refuse_errors(chunk)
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
                self._calls.add(call)
            if delta.get("content") is not None:
                text = delta["content"] = text_in(delta["content"])
            merge(self._message, delta)
        return self._decoder.decode(text.encode("utf-16-le", "surrogatepass"), bool(self._finish_reason))

    def finish(self) -> Turn:
        if not self._finish_reason:
            raise ModelError("The provider's stream broke off before the reply was finished.")
        message = joined(self._message) | {"tool_calls": [joined(call) for call in self._calls.calls]}
        return _turn(message, self._finish_reason, self._usage)

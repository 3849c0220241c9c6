"""Makes OpenAI-compatible servers look like OpenAI. What is already right passes byte for byte."""

import re
from contextlib import suppress
from typing import Any

from ..space.payloads import dump, parse
from .deltas import ABORTED, ToolCalls
from .wire import CHAT, EMBEDDINGS, Refusal

_DONE = b"data: [DONE]\n\n"

# Only events with one of these are parsed. A model's own text cannot match, as its quotes are escaped.
_NOTABLE = re.compile(
    rb'"(?:finish_reason":\s*"[^"]|tool_calls":\s*\[\s*\{|error"(?!:\s*null)'
    rb'|response\.(?:completed|incomplete|failed)")'
)
_TOKEN = re.compile(rb'"(?:content|delta|arguments|reasoning\w*|refusal)":\s*"[^"]')


def error_in(said: Any) -> dict[str, Any] | None:
    """The error that some JSON reports, in OpenAI's form."""
    if isinstance(said, list) and said:  # Gemini
        said = said[0]
    if not isinstance(said, dict) or said.get("object") == "response":  # A failed response is a whole answer.
        return None
    error = said.get("error")
    if not error and "error" in (said.get("object"), said.get("type")):  # vLLM; the Responses API
        error = {name: value for name, value in said.items() if name != "object"}
    if not error and isinstance(said.get("choices"), list):  # OpenRouter
        error = next((each["error"] for each in said["choices"] if _has(each, "error")), None)
    if not error:
        return None
    if not isinstance(error, dict):  # Ollama
        return {"message": str(error)}
    return error | {"message": str(error.get("message") or error)}


def _has(data: Any, name: str) -> bool:
    return isinstance(data, dict) and bool(data.get(name))


def _choices(said: Any) -> list[dict[str, Any]]:
    choices = said.get("choices") if isinstance(said, dict) else None
    return [each for each in choices if isinstance(each, dict)] if isinstance(choices, list) else []


def _parsed(data: bytes) -> Any:
    with suppress(ValueError):
        return parse(data)
    return None


def _refusal(error: dict[str, Any], status: int | None = None) -> Refusal:
    """An error that came with status 200 often has the real one as its code."""
    if status is None:
        status = code if type(code := error.get("code")) is int and 400 <= code < 600 else 502
    return Refusal(status, None, error["message"], retry=None, details=error)


def failure(status: int, body: bytes) -> Refusal:
    """What a reply means whose status is not 200."""
    said = _parsed(body)
    text = said.get("message") or said.get("detail") if isinstance(said, dict) else None
    message = str(text or body[:300].decode(errors="replace").strip()) or f"The provider answered {status}."
    return _refusal(error_in(said) or {"message": message}, status if 400 <= status < 600 else 502)


def _check(said: Any) -> None:
    if error := error_in(said):
        raise _refusal(error)
    for choice in _choices(said):
        if (reason := str(choice.get("finish_reason"))) in ABORTED:
            message = f"The provider gave up on the reply, with finish_reason {reason!r}."
            raise Refusal(502, "reply_aborted", message, retry=None)


def check_whole(path: str, body: bytes) -> None:
    """Raises unless a reply with status 200 is the answer that it claims to be."""
    _check(said := _parsed(body))
    if path == CHAT:
        fits = any(isinstance(each.get("message"), dict) for each in _choices(said))
    else:
        fits = _has(said, "data") if path == EMBEDDINGS else isinstance(said, dict) and "output" in said
    if not fits:
        raise Refusal(
            502, "bad_reply", f"The provider's reply is not one for {path}: {body[:200]!r}", retry=None
        )


def _is_notable(events: bytes) -> bool:
    return b"[DONE]" in events or b"error:" in events or bool(_NOTABLE.search(events))


def has_token(events: bytes) -> bool:
    return bool(_TOKEN.search(events))


class Events:
    """Cuts a stream's bytes at the ends of events, and notices how it ends."""

    def __init__(self) -> None:
        self.failure: Refusal | None = None
        self.over = False
        self._unfinished: list[bytes] = []
        self._finished = False
        self._calls: dict[str, ToolCalls] = {}

    def feed(self, data: bytes) -> bytes:
        """The whole events that `data` completes, up to any failure."""
        data = data.replace(b"\r", b"")
        if self._unfinished and self._unfinished[-1].endswith(b"\n"):
            data, self._unfinished[-1] = b"\n" + data, self._unfinished[-1][:-1]
        whole, end, rest = data.rpartition(b"\n\n")
        block = b""
        if end:
            block, self._unfinished = b"".join([*self._unfinished, whole, end]), []
        if rest:
            self._unfinished.append(rest)
        if not _is_notable(block):
            return block
        return b"".join([self._event(each, cut=False) for each in block.split(b"\n\n")])

    def end(self, cause: Refusal | None = None) -> bytes:
        """The bytes have run out. A last event that lacks its blank line is given, if it is whole."""
        last = self._event(b"".join(self._unfinished), cut=True)
        self._end(cause)
        return last

    def _end(self, cause: Refusal | None = None) -> None:
        # A broken connection counts even after a finish_reason, which may be that of one choice of several.
        if not self.over and (cause or not self._finished):
            message = "The provider's stream broke off before the reply was finished."
            self.failure = cause or Refusal(502, "stream_broken", message, retry=None)
        self.over = True

    def _event(self, event: bytes, *, cut: bool) -> bytes:
        event = event.strip(b"\n")
        if self.over or not event:
            return b""
        if not (cut or _is_notable(event)):
            return event + b"\n\n"
        lines = [line.partition(b":") for line in event.split(b"\n")]
        data = b"\n".join(value for name, _, value in lines if name == b"data").strip()
        if data == b"[DONE]":
            self._end()
            return b"" if self.failure else _DONE
        said = _parsed(data or event)
        for name, _, value in lines:
            if name == b"error":  # llama.cpp
                said = {"error": _parsed(value) or value.decode(errors="replace").strip()}
        try:
            _check(said)
        except Refusal as refusal:
            self.failure, self.over = refusal, True
            return b""
        if not isinstance(said, dict):
            return b"" if cut else event + b"\n\n"
        self._finished |= said.get("type") in ("response.completed", "response.incomplete", "response.failed")
        changed = [self._choice(each) for each in _choices(said)]
        return b"data: %s\n\n" % dump(said) if any(changed) else event + b"\n\n"

    def _choice(self, choice: dict[str, Any]) -> bool:
        """Gives each tool call an index of its own, as SDKs join pieces by that. True if it changed any."""
        changed, which = False, str(choice.get("index") or 0)
        for piece in choice["delta"]["tool_calls"] if _has(choice.get("delta"), "tool_calls") else ():
            position = self._calls.setdefault(which, ToolCalls()).add(piece)
            changed |= piece.get("index") != position
            piece["index"] = position
            if isinstance(arguments := (piece.get("function") or {}).get("arguments"), dict):
                piece["function"]["arguments"], changed = dump(arguments).decode(), True
        if choice.get("finish_reason") == "stop" and which in self._calls:
            choice["finish_reason"], changed = "tool_calls", True
        self._finished |= bool(choice.get("finish_reason"))
        return changed

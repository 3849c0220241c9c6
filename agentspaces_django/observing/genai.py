"""A model call's request and reply, as the attributes of the GenAI semantic conventions."""

import json
import re
from contextlib import suppress
from typing import Any

from ..exceptions import ModelError
from ..llm.replies import StreamedTurn, whole_turn
from ..serving.deltas import text_in
from ..usage.records import Tokens
from ..usage.requests import Request

Attributes = dict[str, Any]

_PARAMETERS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "frequency_penalty": "frequency_penalty",
    "presence_penalty": "presence_penalty",
    "seed": "seed",
    "stream": "stream",
    "n": "choice.count",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
}

# A model's own text can match none of these, as its quotes are escaped.
_NAMES = {name: re.compile(rb'"%s": ?"([\w./:@-]{1,200})"' % name.encode()) for name in ("id", "model")}
_FINISH = re.compile(rb'"finish_reason": ?"(\w{1,40})"')

# What a body of the wrong shape raises. It must not fail the call that it is from.
_MALFORMED = (ModelError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


def operation_of(request: Request) -> str:
    if request.embeds:
        return "embeddings"
    is_legacy = request.path.endswith("/completions") and not request.path.endswith("/chat/completions")
    return "text_completion" if is_legacy else "chat"


def _message(message: dict[str, Any]) -> dict[str, Any]:
    """Its text and tool calls. Images and other media are left out."""
    text = text_in(message.get("content"))
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": text}]
    else:
        parts = [{"type": "text", "content": text}] if text else []
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], call["function"].get("arguments")
        parts.append({"type": "tool_call", "id": call.get("id"), "name": name, "arguments": arguments})
    return {"role": message["role"], "parts": parts}


def of_request(body: bytes, *, content: bool) -> Attributes:
    found: Attributes = {}
    with suppress(*_MALFORMED):
        said = json.loads(body)
        for parameter, name in _PARAMETERS.items():
            if isinstance(said.get(parameter), int | float):
                found[f"gen_ai.request.{name}"] = said[parameter]
        if content:
            found["gen_ai.input.messages"] = json.dumps(list(map(_message, said["messages"])))
    return found


def of_reply(reply: bytes, tokens: Tokens | None) -> Attributes:
    found: Attributes = {}
    for name, pattern in _NAMES.items():
        if match := pattern.search(reply):
            found[f"gen_ai.response.{name}"] = match[1].decode()
    if reasons := _FINISH.findall(reply):
        found["gen_ai.response.finish_reasons"] = [each.decode() for each in reasons]
    if tokens:
        found |= {
            "gen_ai.usage.input_tokens": tokens.input,
            "gen_ai.usage.output_tokens": tokens.output,
            "gen_ai.usage.cache_read.input_tokens": tokens.cached,
            "gen_ai.usage.reasoning.output_tokens": tokens.reasoning,
            "agentspaces.usage.estimated": tokens.estimated,
        }
    return found


def output_of(reply: bytes) -> Attributes:
    """The first choice of a chat completion that was finished."""
    with suppress(*_MALFORMED):
        if reply.lstrip().startswith(b"{"):
            turn = whole_turn(json.loads(reply))
        else:
            streamed = StreamedTurn()
            for line in reply.splitlines():
                if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                    streamed.add(json.loads(line[5:]))
            turn = streamed.finish()
        message = _message(turn.message) | {"finish_reason": turn.finish_reason}
        return {"gen_ai.output.messages": json.dumps([message])}
    return {}

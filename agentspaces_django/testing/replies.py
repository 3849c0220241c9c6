"""What a scripted model can answer, and its form on the wire."""

import base64
import hashlib
import json
import re
import secrets
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A tool call. Text is sent as the arguments unchanged, so they may be broken."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(8)}")

    @property
    def json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Say:
    """A reply: text, tool calls or both."""

    text: str = ""
    calls: Sequence[Call] = ()
    delay: float = 0.0  # Seconds before the first byte.
    token_delay: float = 0.0  # Seconds between chunks, when streamed.
    break_after: int | None = None  # The connection is cut after this many chunks.
    fields: Mapping[str, Any] = field(default_factory=dict)  # Added to the message.

    @property
    def tokens(self) -> list[str]:
        return re.findall(r"\s*\S+|\s+", self.text)


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str = "The script says no."
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """Exactly this JSON body or, for a list, these chunks. Bytes are sent as they are."""

    body: Json | bytes | list[Json] | list[bytes]
    status: int = 200


def _usage(say: Say, request: Json) -> tuple[int, int]:
    """Words stand in for tokens."""
    prompt = json.dumps(request.get("messages") or request.get("input"))
    return len(prompt.split()), len(say.tokens) + len(say.calls)


def completion(say: Say, request: Json) -> Json:
    message: Json = {"role": "assistant", "content": say.text or None, **say.fields}
    if say.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.json}}
            for call in say.calls
        ]
    read, written = _usage(say, request)
    return {
        "id": f"chatcmpl-{secrets.token_hex(8)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if say.calls else "stop"}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def completion_chunks(say: Say, request: Json) -> Iterator[Json]:
    whole: Json = completion(say, request) | {"object": "chat.completion.chunk"}
    usage, [choice] = whole.pop("usage"), whole["choices"]

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk({"role": "assistant", "content": "", **say.fields})
    for token in say.tokens:
        yield chunk({"content": token})
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        arguments = call["function"]["arguments"]
        half = len(arguments) // 2
        first = call | {"index": index, "function": call["function"] | {"arguments": arguments[:half]}}
        yield chunk({"tool_calls": [first]})
        yield chunk({"tool_calls": [{"index": index, "function": {"arguments": arguments[half:]}}]})
    yield chunk({}, choice["finish_reason"])
    if (request.get("stream_options") or {}).get("include_usage"):
        yield whole | {"choices": [], "usage": usage}


def embeddings(request: Json) -> Json:
    """Equal inputs get equal vectors, which mean nothing."""
    given = request.get("input")
    inputs = given if isinstance(given, list) and not all(type(each) is int for each in given) else [given]
    data = []
    for index, each in enumerate(inputs):
        vector = [byte / 128 - 1 for byte in hashlib.sha256(json.dumps(each).encode()).digest()[:8]]
        packed = base64.b64encode(struct.pack("<8f", *vector)).decode()
        embedding = packed if request.get("encoding_format") == "base64" else vector
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    read = len(json.dumps(given).split())
    usage = {"prompt_tokens": read, "total_tokens": read}
    return {"object": "list", "model": request.get("model"), "data": data, "usage": usage}


def response(say: Say, request: Json) -> Json:
    """The same reply, from the Responses API."""
    part = {"type": "output_text", "text": say.text, "annotations": []}
    output: list[Json] = [{"type": "message", "role": "assistant", "content": [part]}] * bool(say.text)
    output += [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.json}
        for call in say.calls
    ]
    read, written = _usage(say, request)
    return {
        "id": f"resp_{secrets.token_hex(8)}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.get("model"),
        "status": "completed",
        "output": [item | {"id": f"item_{secrets.token_hex(8)}", "status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        },
    }


def response_events(say: Say, request: Json) -> Iterator[Json]:
    whole = response(say, request)
    begun: Json = whole | {"status": "in_progress", "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            events.append({"type": "response.output_item.added", **at, "item": item | {"content": []}})
            at["content_index"] = 0
            part = item["content"][0] | {"text": ""}
            events.append({"type": "response.content_part.added", **at, "part": part})
            events += [
                {"type": "response.output_text.delta", **at, "delta": token, "logprobs": []}
                for token in say.tokens
            ]
        else:
            events.append({"type": "response.output_item.added", **at, "item": item | {"arguments": ""}})
            events.append(
                {"type": "response.function_call_arguments.delta", **at, "delta": item["arguments"]}
            )
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return (event | {"sequence_number": number} for number, event in enumerate(events))

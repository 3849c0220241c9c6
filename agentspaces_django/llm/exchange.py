"""One model call of the chat loop.

It goes through the SDK, for authentication, retries, errors and SSE, but as plain JSON: building the SDK's
typed objects would cost more than all the rest.
"""

import json
from datetime import timedelta
from typing import Any, Protocol

import openai

from ..durations import seconds
from ..exceptions import ModelError
from ..space.faces import Face
from .clients import shared_client
from .replies import StreamedTurn, Turn, whole_turn

_REQUEST_OPTIONS = {"extra_headers": "headers", "extra_query": "params", "timeout": "timeout"}


class Reader(Protocol):
    def add(self, text: str) -> None: ...

    def retract(self) -> None: ...


async def ask(face: Face, request: dict[str, Any], reader: Reader | None) -> Turn:
    """`request` holds the keywords of `chat.completions.create`. With a reader, the reply is streamed."""
    try:
        return await _ask(face, request, reader)
    except json.JSONDecodeError as error:
        raise ModelError(f"The provider's reply is not JSON: {error.doc!r:.300}") from None


async def _ask(face: Face, request: dict[str, Any], reader: Reader | None) -> Turn:
    body = {
        key: value for key, value in request.items() if not isinstance(value, openai.Omit | openai.NotGiven)
    }
    options = {name: body.pop(key) for key, name in _REQUEST_OPTIONS.items() if key in body}
    options = {name: value for name, value in options.items() if value is not None or name == "timeout"}
    if isinstance(options.get("timeout"), str | timedelta):
        options["timeout"] = seconds(options["timeout"], "timeout")
    options["security"] = {"bearer_auth": True}
    body |= body.pop("extra_body", None) or {}
    post = shared_client(face.blocking, body["model"]).post
    if reader is None:
        reply = post("/chat/completions", body=body, options=options, cast_to=object)
        return whole_turn(reply if face.blocking else await reply)

    body = {"stream_options": {"include_usage": True}, **body, "stream": True}
    if body["stream_options"] is None:
        del body["stream_options"]
    stream_cls = openai.Stream[object] if face.blocking else openai.AsyncStream[object]
    opening = post(
        "/chat/completions", body=body, options=options, cast_to=object, stream=True, stream_cls=stream_cls
    )
    turn = StreamedTurn()

    def read(chunk: object) -> None:
        nonlocal turn
        if isinstance(chunk, dict) and chunk.get("restarted"):  # Its model server died.
            turn = StreamedTurn()
            reader.retract()
        reader.add(turn.add(chunk))

    if face.blocking:
        with opening as chunks:
            for chunk in chunks:
                read(chunk)
    else:
        async with await opening as chunks:
            async for chunk in chunks:
                read(chunk)
    return turn.finish()

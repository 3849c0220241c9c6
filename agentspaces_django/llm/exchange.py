"""One model call of the chat loop.

It goes through the SDK, for authentication, retries, errors and SSE, but as plain JSON: building the SDK's
typed objects would cost more than all the rest.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import openai

from ..durations import seconds
from ..space.faces import Face
from .clients import shared_client
from .replies import StreamedTurn, Turn, whole_turn

_REQUEST_OPTIONS = {"extra_headers": "headers", "extra_query": "params", "timeout": "timeout"}


async def ask(face: Face, request: dict[str, Any], on_text: Callable[[str], None] | None) -> Turn:
    """`request` holds the keywords of `chat.completions.create`. With `on_text`, the reply is streamed."""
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
    if on_text is None:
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
    if face.blocking:
        with opening as chunks:
            for chunk in chunks:
                on_text(turn.add(chunk))
    else:
        async with await opening as chunks:
            async for chunk in chunks:
                on_text(turn.add(chunk))
    return turn.finish()

"""A model provider that answers at once, and costs as little as it can.

Offered a tool, it calls that TOOL_CALLS times, one a turn, and then answers with the results.
"""

import asyncio
import json
import sys
from typing import Any

import httptools
import uvloop

from .work import TOOL_CALLS

DELTAS = 200

_ABOUT = {"id": "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT", "created": 1741569952, "model": "bench"}
_USAGE = {"prompt_tokens": 12, "completion_tokens": DELTAS, "total_tokens": 12 + DELTAS}


def _frame(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _event(**fields: object) -> bytes:
    chunk = _ABOUT | {"object": "chat.completion.chunk"} | fields
    return _frame(b"data: %s\n\n" % json.dumps(chunk, separators=(",", ":")).encode())


def _delta(finish_reason: str | None = None, **delta: str) -> bytes:
    return _event(choices=[{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}])


def _whole(finish_reason: str, **message: object) -> bytes:
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    body = json.dumps(_ABOUT | {"object": "chat.completion", "choices": [choice], "usage": _USAGE}).encode()
    return (
        b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body) + body
    )


def _turn(request: dict[str, Any]) -> bytes:
    results = [each["content"] for each in request["messages"] if each["role"] == "tool"]
    if len(results) == TOOL_CALLS:
        return _whole("stop", content=" ".join(results))
    arguments = json.dumps({"key": f"{len(results)} {request['messages'][0]['content']}"})
    function = {"name": request["tools"][0]["function"]["name"], "arguments": arguments}
    call = {"id": f"call_{len(results)}", "type": "function", "function": function}
    return _whole("tool_calls", content=None, tool_calls=[call])


TEXT = "".join(f" w{number}" for number in range(DELTAS))
_WHOLE = _whole("stop", content=TEXT)
_STREAM = [
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
    _delta(role="assistant", content=""),
    *(_delta(content=f" w{number}") for number in range(DELTAS)),
    _delta("stop"),
    _event(choices=[], usage=_USAGE) + _frame(b"data: [DONE]\n\n") + _frame(b""),
]


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._transport, self._parser, self._body = transport, httptools.HttpRequestParser(self), b""

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        body, self._body = self._body, b""
        request = json.loads(body or b"{}")
        if request.get("stream"):
            self._write(0)
        elif request.get("tools"):
            self._transport.write(_turn(request))
        else:
            self._transport.write(_WHOLE)

    def _write(self, number: int) -> None:
        """Each delta is a write of its own, as it is from a model."""
        if number < len(_STREAM) and not self._transport.is_closing():
            self._transport.write(_STREAM[number])
            asyncio.get_running_loop().call_soon(self._write, number + 1)


async def _serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))

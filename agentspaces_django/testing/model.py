"""An OpenAI-compatible server on loopback that answers from a script."""

import json
import selectors
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from . import replies
from .replies import Call, HttpError, Json, Raw, Say

Reply = str | Call | list[Call] | Say | HttpError | Raw
Script = Callable[[Json], Reply]

_FORMS = {
    "/v1/chat/completions": (replies.completion, replies.completion_chunks),
    "/v1/responses": (replies.response, replies.response_events),
}


class ScriptedModel:
    """Gives the queued replies in order, and then asks `script`, a function of the request's JSON.

    It serves chat completions and Responses, whole or streamed, and embeddings, which need no script. Each
    request has a thread, so a script may block.
    """

    def __init__(self, *queued: Reply, script: Script | None = None) -> None:
        self.script = script
        self.requests: list[Json] = []
        self.headers: list[dict[str, str]] = []  # Of each request, by lower-case name.
        self.abandoned: list[Json] = []  # The requests whose client hung up before the reply ended.
        self._queued = deque(queued)
        self._server = _Server(self)
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def reply(self, *queued: Reply) -> None:
        """Queues replies: text, a Call, a list of them, a Say, an HttpError or Raw."""
        self._queued.extend(queued)

    def reset(self) -> None:
        self.script, self.requests, self.abandoned, self._queued = None, [], [], deque()
        self.headers = []

    def answer(self, request: Json) -> Say | HttpError | Raw:
        self.requests.append(request)
        try:
            reply = self._queued.popleft()
        except IndexError:
            unscripted = HttpError(400, f"The scripted model has no reply for request {len(self.requests)}.")
            try:
                reply = self.script(request) if self.script else unscripted
            except Exception as error:
                reply = HttpError(400, f"The model's script raised {error!r}.")
        if isinstance(reply, Call | list):
            return Say(calls=reply if isinstance(reply, list) else [reply])
        return Say(reply) if isinstance(reply, str) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 4096

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.model = model


class _Exchange(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError, json.JSONDecodeError):  # The client was killed.
            super().handle()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        model, path = self.server.model, self.path.partition("?")[0]
        model.headers.append({name.lower(): value for name, value in self.headers.items()})
        if path == "/v1/embeddings":
            model.requests.append(request)
            return self._send_json(replies.embeddings(request))
        reply = model.answer(request) if path in _FORMS else HttpError(404, f"{path} is not served.")
        try:
            if isinstance(reply, HttpError):
                error = {"message": reply.message, "type": reply.code or "error", "code": reply.code}
                self._send_json({"error": error}, reply.status, reply.headers)
            elif isinstance(reply, Say):
                whole, chunks = _FORMS[path]
                self._pause(reply.delay)
                if request.get("stream"):
                    self._stream(chunks(reply, request), reply)
                elif reply.break_after is None:
                    self._send_json(whole(reply, request))
                else:
                    self.close_connection = True
            elif isinstance(reply.body, list):
                self._stream(reply.body, Say())
            else:
                self._send_json(reply.body, reply.status)
        except ConnectionError:
            model.abandoned.append(request)
            raise

    def _pause(self, duration: float) -> None:
        """Waits, and notices at once if the client hangs up."""
        if duration:
            with selectors.DefaultSelector() as selector:
                selector.register(self.connection, selectors.EVENT_READ)
                if selector.select(duration):
                    raise ConnectionResetError

    def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, body: Json | bytes, status: int = 200, headers: Mapping[str, str] = {}) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": str(len(data)), **headers})
        self.wfile.write(data)

    def _stream(self, chunks: Iterable[Json | bytes], pace: Say) -> None:
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        ending = _frame(b"data: [DONE]\n\n") if "/chat/" in self.path else b""
        for sent, chunk in enumerate(chunks):
            if sent == pace.break_after:
                self.close_connection = True
                return
            self._pause(pace.token_delay if sent else 0)
            if isinstance(chunk, bytes):
                ending = b""
            else:
                name = f"event: {chunk['type']}\n" if chunk and "type" in chunk else ""
                chunk = f"{name}data: {json.dumps(chunk)}\n\n".encode()
            self.wfile.write(_frame(chunk))
        self.wfile.write(ending + _frame(b""))


def _frame(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)

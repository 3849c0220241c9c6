"""OpenTelemetry spans, in the GenAI semantic conventions. The project's own SDK samples and exports them."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from opentelemetry import context, trace
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from .. import spans
from ..conf import settings
from ..runtime.take import Take, running
from . import genai

if TYPE_CHECKING:
    from ..usage.records import Tokens
    from ..usage.requests import Request

FLUSH_TIMEOUT_MS = 3000

# A reply names itself at its start, and says why it stopped at its end. With content, all of it is wanted.
KEPT_BYTES, KEPT_BYTES_WITH_CONTENT = 8192, 4 * 2**20

_w3c = TraceContextTextMapPropagator()


def _fail(span: trace.Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


class _Current(spans.Span):
    def __init__(self, span: trace.Span, content: bool) -> None:
        self._span, self._content = span, content

    def __enter__(self) -> Self:
        self._token = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        context.detach(self._token)
        if error:
            _fail(self._span, type(error).__name__)
            if self._content:  # A message may quote a prompt.
                self._span.record_exception(error)
        self._span.end()

    def answered(self, content: str, ok: bool) -> None:
        if not ok:
            _fail(self._span, "tool_error")
        if self._content:
            self._span.set_attribute("gen_ai.tool.call.result", content)


class _ModelCall(spans.ModelSpan):
    def __init__(self, span: trace.Span, content: bool) -> None:
        self._span, self._content = span, content
        self._kept = KEPT_BYTES_WITH_CONTENT if content else KEPT_BYTES
        self._reply = bytearray()
        self._handling = sys.exception()

    def feed(self, chunk: bytes) -> None:
        self._reply += chunk
        if len(self._reply) > 3 * self._kept:
            del self._reply[self._kept : -self._kept]

    def end(self, status: int | None, tokens: Tokens | None) -> None:
        span, reply = self._span, bytes(self._reply)
        span.set_attributes(genai.of_reply(reply, tokens))
        if self._content:
            span.set_attributes(genai.output_of(reply))
        # A call that breaks is settled while its exception is being handled.
        error = sys.exception()
        broke = error not in (None, self._handling) and not isinstance(error, GeneratorExit)
        if status is not None and status >= 400:
            _fail(span, str(status))
        elif broke and (tokens is None or tokens.estimated):
            _fail(span, type(error).__name__)
        elif status is None:
            _fail(span, "_OTHER")
        span.end()


class OpenTelemetry(spans.Tracer):
    def __init__(self, *, content: bool) -> None:
        self._content = content
        self._tracer = trace.get_tracer("agentspaces_django")

    def context(self, type_name: str) -> str | None:
        span = trace.get_current_span()
        if not span.get_span_context().is_valid:  # Without this, each attempt would begin its own trace.
            span = self._tracer.start_span(f"send {type_name}", kind=SpanKind.PRODUCER)
            span.end()
        carrier: dict[str, str] = {}
        _w3c.inject(carrier, trace.set_span_in_context(span))
        return " ".join(carrier.values()) or None

    def attempt(self, take: Take) -> spans.Span:
        header, name = take.header, take.agent.partition("/")[2]
        parent, _, state = str(header.trace or "").partition(" ")
        sent = _w3c.extract({"traceparent": parent, "tracestate": state}, context.Context())
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": name,
            "gen_ai.agent.id": take.agent,
            "agentspaces.task.id": take.id,
            "agentspaces.task.attempt": take.attempt,
            "agentspaces.space": header.space,
            "agentspaces.type": header.type,
        }
        span = self._tracer.start_span(f"invoke_agent {name}", sent, SpanKind.CONSUMER, attributes)
        return _Current(span, self._content)

    def tool(self, name: str | None, arguments: Any) -> spans.Span:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "function"}
        if name:
            attributes["gen_ai.tool.name"] = name
        if self._content:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)
            attributes["gen_ai.tool.call.arguments"] = text.encode(errors="replace").decode()
        span = self._tracer.start_span(f"execute_tool {name or ''}".rstrip(), attributes=attributes)
        return _Current(span, self._content)

    def model_call(self, provider: str, request: Request) -> spans.ModelSpan:
        operation, model = genai.operation_of(request), request.model[:200]
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": "openai",  # The API that it speaks.
            "gen_ai.request.model": model,
            "agentspaces.provider": provider,
        }
        if (conf := settings().providers.get(provider)) and conf.base_url:
            attributes["server.address"] = urlsplit(conf.base_url).hostname or ""
        if take := running.get():
            attributes["agentspaces.task.id"] = take.id
        span = self._tracer.start_span(f"{operation} {model}", kind=SpanKind.CLIENT, attributes=attributes)
        if not span.is_recording():
            return spans.NO_MODEL_SPAN
        span.set_attributes(genai.of_request(request.body, content=self._content))
        return _ModelCall(span, self._content)

    def flush(self) -> None:
        if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
            force_flush(FLUSH_TIMEOUT_MS)

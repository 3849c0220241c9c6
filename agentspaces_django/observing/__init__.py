"""Traces, metrics, the health check and log records. Every command imports this, so its imports are late."""

from .. import spans
from ..conf import settings
from ..exceptions import Misconfigured


def trace_if_enabled() -> None:
    try:
        conf = settings().tracing
    except Misconfigured:  # The system check says what is wrong.
        return
    if conf.enabled:
        from .tracing import OpenTelemetry

        spans.tracer = OpenTelemetry(content=conf.content)
    else:
        spans.tracer = spans.Tracer()

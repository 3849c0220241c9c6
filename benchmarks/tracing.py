"""What tracing adds to a task, a tool call and a log record, in CPU time: python -m benchmarks.tracing"""

import logging
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import django
from django.conf import settings

ROUNDS = 20_000


def microseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    for _ in range(ROUNDS):
        work()
    return (time.process_time() - started) / ROUNDS * 1e6


def main() -> None:
    apps = ["django.contrib.auth", "django.contrib.contenttypes", "agentspaces_django"]
    settings.configure(INSTALLED_APPS=apps, SECRET_KEY="only for this benchmark")
    plain = logging.getLogRecordFactory()
    django.setup()

    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    from agentspaces_django import spans
    from agentspaces_django.observing.tracing import OpenTelemetry
    from agentspaces_django.space.envelope import Header

    def task() -> None:
        header = sent._replace(trace=spans.tracer.context("Brief"))
        take.header = header
        with spans.tracer.attempt(take):
            spans.tracer.context("Summary")

    def tool() -> None:
        with spans.tracer.tool("search", "{}") as span:
            span.answered("", True)

    sent = Header("0" * 32, "work", "Brief", {})
    take: Any = SimpleNamespace(id=sent.id, agent="local/summarizer", attempt=1)
    trace.set_tracer_provider(TracerProvider())  # Exporting is not counted.
    harness = microseconds(lambda: sent._replace(trace=None))
    for name, tracer in (("off", spans.Tracer()), ("on", OpenTelemetry(content=False))):
        spans.tracer = tracer
        a_task, a_tool = microseconds(task) - harness, microseconds(tool)
        print(f"Tracing {name}: {a_task:.2f} µs a task, {a_tool:.2f} µs a tool")
    said = ("name", logging.INFO, __file__, 1, "%s", ("text",), None)
    ours = logging.getLogRecordFactory()
    added = microseconds(lambda: ours(*said)) - microseconds(lambda: plain(*said))
    print(f"Log fields: {added:.2f} µs a record")


if __name__ == "__main__":
    main()

"""What metering costs the process that calls a model. Run it with `python -m benchmarks.usage`."""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial

from .setting import project

_USAGE = {"prompt_tokens": 1000, "completion_tokens": 500, "total_tokens": 1500}
_ABOUT = {"id": "chatcmpl-0123456789abcdef", "object": "chat.completion.chunk", "model": "large"}


def _event(**fields: object) -> bytes:
    return f"data: {json.dumps(_ABOUT | fields)}\n\n".encode()


def _per_call(work: Callable[[], object], calls: int, each: int = 1) -> str:
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(calls):
        work()
    spent = time.process_time() - cpu, time.perf_counter() - wall
    return " | ".join(f"{1e6 * seconds / calls / each:,.0f}" for seconds in spent)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.usage", description=__doc__)
    parser.add_argument("--calls", type=int, default=1000)
    calls = parser.parse_args().calls
    with project():
        from agentspaces_django.group import connect
        from agentspaces_django.models import Budget, Price
        from agentspaces_django.space.faces import BLOCKING, block, block_each
        from agentspaces_django.usage import log, rollups
        from agentspaces_django.usage.meter import Attribution, Meter

        request = {"model": "large", "messages": [{"role": "user", "content": "word " * 800}]}
        whole = [json.dumps({"choices": [{"message": {"content": "word " * 400}}], "usage": _USAGE}).encode()]
        delta = _event(
            choices=[{"index": 0, "delta": {"content": " word"}, "finish_reason": None}], usage=None
        )
        stream = [*[delta] * 500, _event(choices=[], usage=_USAGE), b"data: [DONE]\n\n"]
        who = Attribution("local", "local/writer", "7", "0" * 32, "0" * 32)

        def call(body: bytes, content_type: str, chunks: list[bytes]) -> None:
            meter = Meter("default", "/chat/completions", body, who)
            block(meter.reserve(BLOCKING))
            meter.body_to_send()
            meter.begin(200, content_type)
            for chunk in chunks:
                meter.feed(chunk)
            block(meter.settle(BLOCKING))

        def roll_up() -> None:
            for page in block_each(log.pages(block(connect(BLOCKING)), 0)):
                rollups.add(page)

        plain = partial(call, json.dumps(request).encode(), "application/json", whole)
        streaming = request | {"stream": True, "stream_options": {"include_usage": True}}
        streamed = partial(call, json.dumps(streaming).encode(), "text/event-stream", stream)
        Price.objects.create(model="large", input=1, output=4)
        plain()
        print("| For each call, with a prompt of 4 KB | CPU, µs | Time, µs |\n|---|---:|---:|")
        print(f"| A whole reply | {_per_call(plain, calls)} |")
        print(f"| A stream of 500 chunks | {_per_call(streamed, calls)} |")
        for scope in ("group", "owner", "tree"):
            Budget.objects.create(scope=scope, amount=10**6)
        print(f"| A whole reply, under three budgets | {_per_call(plain, calls)} |")
        print(f"| Moving it to the database | {_per_call(roll_up, 1, 3 * calls + 1)} |")


if __name__ == "__main__":
    main()

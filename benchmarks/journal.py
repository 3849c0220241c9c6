"""What the journal adds to a step and to a model call. Run it with `python -m benchmarks.journal`."""

import argparse
import statistics
from collections import defaultdict

from agentspaces_django.testing import CeleryWorker, ScriptedModel

from .setting import project

KINDS = ["step", "chat", "chat, streamed", "client", "client, streamed"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.journal", description=__doc__)
    parser.add_argument("--calls", type=int, default=100, help="in each task")
    parser.add_argument("--bytes", type=int, default=1000, help="of text in each request and each reply")
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()
    text = ("tide " * options.bytes)[: options.bytes]
    times: dict[tuple[str, str, bool], list[float]] = defaultdict(list)
    with project() as (directory, _), ScriptedModel(script=lambda request: text) as model:
        from agentspaces_django import fleet

        from .project.agents import AsyncCalls, BlockingCalls

        env = {"OPENAI_BASE_URL": model.base_url}
        with CeleryWorker(directory / "worker.log", env=env):
            for _ in range(options.runs):
                for kind in KINDS:
                    for handler, job in (("def", BlockingCalls), ("async def", AsyncCalls)):
                        for journal in (False, True):
                            entry = job(kind=kind, calls=options.calls, text=text, journal=journal)
                            times[kind, handler, journal].append(fleet.call(entry, timeout=600))
                            model.requests.clear()
    print("| Call | Handler | Without, ms | With, ms | Added, ms |\n|---|---|---:|---:|---:|")
    for kind, handler in dict.fromkeys(key[:2] for key in times):
        without, with_it = times[kind, handler, False], times[kind, handler, True]
        added = [b - a for a, b in zip(without, with_it, strict=True)]
        figures = (f"{statistics.median(each):.2f}" for each in (without, with_it, added))
        print(f"| {kind} | `{handler}` | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()

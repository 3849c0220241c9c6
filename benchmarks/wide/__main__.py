"""Times the fleet on small and large inputs, and says where cost outgrows the work or passes a limit."""

import argparse
import os
from functools import partial
from pathlib import Path

from ..fleet import web
from ..report import RESULTS, Report
from ..setting import project

SCENARIOS = ["payloads", "backlogs", "agents", "filters", "conversations", "startup"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    add("--bytes", type=int, default=10 * 2**20, help="the largest payload")
    add("--backlog", type=int, default=1_000_000)
    add("--agents", type=int, default=1000)
    add("--matches", type=int, default=10, help="of the filter, each among 10,000 entries")
    add("--turns", type=int, default=1000)
    add("--seconds", type=float, default=1, help="for which a call is repeated")
    add("--idle", type=float, default=15, help="seconds for which an idle worker is watched")
    add("--starts", type=int, default=7, help="of manage.py, for each figure")
    add("--json", type=Path, default=RESULTS / "wide.json", help="the Markdown is saved beside it")
    options = parser.parse_args()
    if options.bytes < 10 * 2**10 or options.backlog < 1000 or not 10 < options.turns <= 1000:
        parser.error("Give at least 10,240 bytes, a backlog of at least 1,000, and 11 to 1,000 turns.")
    report = Report(options.json, vars(options))
    with project("benchmarks.wide.settings") as (directory, redis), web.provider(directory) as provider:
        from agentspaces_django import conf

        from . import scenarios
        from .bench import Bench

        os.environ.update(OPENAI_BASE_URL=f"{provider.url}/v1", OPENAI_API_KEY="bench")
        conf.reset()
        bench = Bench(directory, redis, options)
        for name in options.only:
            report.measure(name, partial(bench.run, getattr(scenarios, name)))
    report.finish()


if __name__ == "__main__":
    main()

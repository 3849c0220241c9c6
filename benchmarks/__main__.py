"""Runs every system in turn, several times over, on one private Redis, and prints the medians."""

import argparse
import secrets
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from .measures import Figures, measure
from .setting import project
from .systems import System


def _systems(directory: Path) -> list[System]:
    from .systems.agentspaces import Fleet
    from .systems.celery import Celery

    return [
        Fleet(directory, "async def"),
        Fleet(directory, "def"),
        Celery(directory, "prefork"),
        Celery(directory, "solo"),
    ]


def _table(runs: dict[str, list[Figures]]) -> str:
    lines = [["", *runs], ["---", *["---:"] * len(runs)]]
    for figure in next(iter(runs.values()))[0]:
        medians = [statistics.median(run[figure] for run in each) for each in runs.values()]
        lines.append([figure, *(f"{value:,.0f}" if value >= 100 else f"{value:.2f}" for value in medians)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--tasks", type=int, default=10_000, help="the backlog to drain")
    parser.add_argument("--calls", type=int, default=1000, help="round trips")
    parser.add_argument("--bytes", type=int, default=100, help="of text in each task and each result")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="the systems whose name contains this")
    options = parser.parse_args()
    runs: dict[str, list[Figures]] = defaultdict(list)
    with project() as (directory, redis):
        systems = [each for each in _systems(directory) if options.only in each.name]
        for run in range(options.runs):
            for system in systems:
                print(f"Run {run + 1} of {options.runs}: {system.name}", file=sys.stderr)
                text = secrets.token_hex(options.bytes // 2)
                runs[system.name].append(measure(system, options.tasks, options.calls, text))
                redis.client.flushall()
    print(_table(runs))


if __name__ == "__main__":
    main()

"""The subcommand for probes and monitors."""

import json
from typing import Any

from .output import Lines, Options, printable, subcommand


def add_to(actions: Any) -> None:
    parser = subcommand(
        actions, "health", _health, "Exit with 0 if all is well, 1 if degraded, 2 if failing."
    )
    parser.add_argument("--json", action="store_true", help="Print JSON.")


def _health(options: Options) -> Lines:
    from ..observing import health

    report = health.check()
    if options["json"]:
        yield json.dumps(report.json(), indent=2)
    else:
        yield report.level.label
        for each in report.problems:
            yield f"  {each.level.label}, {each.check}: {printable(each.message)}"
    if report.level:
        raise SystemExit(int(report.level))

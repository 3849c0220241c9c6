"""Measures the fleet beside its peers, and gathers the other benchmarks into the same report."""

import argparse
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from . import peers
from .report import RESULTS, Report, Section, progress
from .setting import project
from .side.sections import SECTIONS
from .side.stage import Stage

FEATURES = ["journal", "grants", "console", "coordination", "serving", "discovery", "assets", "mcp"]
PROGRAMS = [*FEATURES, "wide", "soak"]
GROUPS = {"side": [*SECTIONS], "features": FEATURES, "all": [*SECTIONS, *PROGRAMS]}
CHARTED = {"queue", "waits", "agent", "tokens"}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=[*GROUPS, *GROUPS["all"]], default=["side"], help="the sections to run")
    add("--systems", nargs="+", type=str.lower, default=[""], help="those whose name contains one of these")
    add("--every-setup", action="store_true", help="also try the setups that are not a peer's best")
    add("--runs", type=int, default=3, help="the median is shown")
    add("--tasks", type=int, default=4000, help="the backlog to drain")
    add("--calls", type=int, default=1000, help="round trips")
    add("--seconds", type=float, default=3, help="after which round trips stop, if they are not done")
    add("--bytes", type=int, default=100, help="of text in each task and each result")
    add("--waits", type=int, default=1000, help="tasks that wait; the fleet also gets ten times as many")
    add("--patience", type=float, default=60, help="seconds to wait for a restart")
    add("--loops", type=int, default=96, help="agent loops")
    add("--tokens", type=int, default=2000)
    add("--sockets", type=int, default=1000)
    add(
        "--pass",
        dest="passed",
        action="append",
        default=[],
        metavar="'SECTION ARGUMENTS'",
        help="to a program",
    )
    add("--json", type=Path, default=RESULTS / "results.json", help="the Markdown is saved beside it")
    add("--chart", type=Path, default=Path("docs/performance.svg"))
    options = parser.parse_args()
    if options.tasks < 100 or options.calls < 2 or options.runs < 1:
        parser.error("Give at least 100 tasks, 2 calls and 1 run.")
    return options


def _program(name: str, passed: list[str], environment: dict[str, str]) -> Section:
    arguments = [word for each in map(shlex.split, passed) if each[:1] == [name] for word in each[1:]]
    command = ["-m", f"benchmarks.{name}", *arguments]
    done = subprocess.run([sys.executable, *command], env=environment, stdout=subprocess.PIPE, text=True)
    text = done.stdout.strip().replace("\n## ", "\n### ") + ("\n\n**It failed.**" if done.returncode else "")
    return Section(f"`python {shlex.join(command)}`", text, failed=bool(done.returncode))


def _side_by_side(names: list[str], options: argparse.Namespace, report: Report) -> None:
    with ExitStack() as stack:
        stage = Stage(stack, *stack.enter_context(project("benchmarks.fleet.settings")))
        for name in names:
            report.measure(name, partial(SECTIONS[name], stage, options))


def main() -> None:
    options = _options()
    names = list(dict.fromkeys(name for each in options.only for name in GROUPS.get(each, [each])))
    environment = dict(os.environ)  # From before it names a project that the programs do not use.
    report = Report(options.json, vars(options))
    if side := [each for each in names if each in SECTIONS]:
        report.about["peers"] = peers.versions()
        _side_by_side(side, options, report)
    for name in (each for each in names if each in PROGRAMS):
        report.measure(name, partial(_program, name, options.passed, environment))
    measured = {name for name, section in report.sections.items() if not section.failed}
    if measured >= CHARTED and options.systems == [""]:
        subprocess.run([peers.python(), "-m", "benchmarks.chart", options.json, options.chart], check=True)
        progress(f"Drew {options.chart}")
    report.finish()


if __name__ == "__main__":
    main()

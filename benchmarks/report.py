"""Figures as Markdown and as JSON."""

import json
import os
import platform
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from agentspaces_django.testing.redis_server import find_server

RESULTS = Path("build/bench")
_BEGAN = time.monotonic()


def number(value: float) -> str:
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 0.1 else f"{value:.3f}"


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *rows]
    cells = (
        [number(each) if isinstance(each, int | float) else str(each) for each in line] for line in lines
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def progress(text: str) -> None:
    print(f"[{time.monotonic() - _BEGAN:4.0f} s] {text}", file=sys.stderr, flush=True)


@dataclass
class Target:
    name: str
    value: float
    limit: float
    unit: str
    met: bool
    bound: str


def at_least(name: str, value: float, limit: float, unit: str = "") -> Target:
    return Target(name, value, limit, unit, value >= limit, "at least")


def at_most(name: str, value: float, limit: float, unit: str = "") -> Target:
    return Target(name, value, limit, unit, value <= limit, "at most")


@dataclass
class Section:
    title: str
    text: str
    targets: list[Target] = field(default_factory=list)
    raw: Any = None
    failed: bool = False

    def markdown(self) -> str:
        rows = [
            [
                t.name,
                f"{t.bound} {number(t.limit)}{t.unit}",
                number(t.value) + t.unit,
                "yes" if t.met else "**no**",
            ]
            for t in self.targets
        ]
        verdicts = f"\n\n{table(['Target', 'Wanted', 'Measured', 'Met'], rows)}" if rows else ""
        return f"## {self.title}\n\n{self.text}{verdicts}\n"


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    models = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = models[0].partition(": ")[2] if models else platform.machine()
    server = subprocess.check_output([find_server(install=True), "--version"], text=True).partition(" sha=")[
        0
    ]
    software = f"Python {platform.python_version()}, {server.replace('server v=', '')}"
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}, {software}"


class Report:
    """Prints each section as it is added, and saves them all, so that a run cut short leaves what it had."""

    def __init__(self, path: Path, options: dict[str, Any]) -> None:
        self.path, self.sections = path, dict[str, Section]()
        began = datetime.now(UTC).isoformat(timespec="seconds")
        self.about = {"machine": _machine(), "load": os.getloadavg()[0], "began": began, "options": options}
        self._heading = f"{self.about['machine']}. The load at the start was {self.about['load']:.2f}.\n"
        print(self._heading, flush=True)

    def add(self, name: str, section: Section) -> None:
        self.sections[name] = section
        print(section.markdown(), flush=True)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        saved = self.about | {"sections": {name: asdict(each) for name, each in self.sections.items()}}
        self.path.write_text(json.dumps(saved, indent=1, default=str))
        pages = [self._heading, *(each.markdown() for each in self.sections.values())]
        self.path.with_suffix(".md").write_text("\n".join(pages))

    def measure(self, name: str, measure: Callable[[], Section]) -> None:
        """Adds what `measure` gives. If it raises, the report says so and the run carries on."""
        progress(f"Section {name}")
        try:
            self.add(name, measure())
        except Exception:
            self.add(name, Section(name, f"```\n{traceback.format_exc()}```", failed=True))

    def finish(self) -> None:
        """A missed target is a finding. Only a section that could not be measured makes the command fail."""
        if targets := [target for each in self.sections.values() for target in each.targets]:
            print(f"Targets met: {sum(each.met for each in targets)} of {len(targets)}.")
        progress(f"Saved {self.path} and {self.path.with_suffix('.md')}")
        if failed := [name for name, each in self.sections.items() if each.failed]:
            sys.exit(f"These sections failed: {', '.join(failed)}")

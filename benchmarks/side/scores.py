"""The runs of a section, and each system's best median."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..report import Section, Target, number, table
from .setups import OURS, Setup


class Row(NamedTuple):
    key: str
    title: str
    best: Callable[..., float]  # max or min


class Scores:
    def __init__(self, *rows: Row) -> None:
        self._rows = {row.key: row for row in rows}
        self._runs: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))

    def add(self, setup: Setup, figures: dict[str, float]) -> None:
        self._runs[setup.column][str(setup)].append(figures)

    def _medians(self, column: str, key: str) -> dict[str, float]:
        found = {
            name: [r[key] for r in runs if key in r] for name, runs in self._runs.get(column, {}).items()
        }
        return {name: statistics.median(values) for name, values in found.items() if values}

    def of(self, column: str, key: str) -> float:
        """NaN if it was not measured, which leaves out any target that depends on it."""
        return self._rows[key].best(self._medians(column, key).values(), default=math.nan)

    def best_peer(self, key: str) -> float:
        figures = [self.of(column, key) for column in self._runs if column not in OURS]
        return self._rows[key].best((each for each in figures if not math.isnan(each)), default=math.nan)

    def ratio(self, column: str, key: str) -> float:
        return self.of(column, key) / self.best_peer(key)

    def section(self, title: str, targets: Sequence[Target], every: bool, never: str = "") -> Section:
        def cell(value: float) -> str:
            return "" if math.isnan(value) else never if math.isinf(value) else number(value)

        columns, rows = sorted(self._runs, key=lambda each: each not in OURS), self._rows.values()
        text = table(["", *columns], ([r.title, *(cell(self.of(c, r.key)) for c in columns)] for r in rows))
        if every:
            lines = [
                [name, *(cell(self._medians(column, row.key).get(name, math.nan)) for row in rows)]
                for column in columns
                for name in self._runs[column]
            ]
            text += f"\n\n{table(['Setup', *(row.title for row in rows)], lines)}"
        best = {r.key: {c: v for c in columns if math.isfinite(v := self.of(c, r.key))} for r in rows}
        raw = {"runs": self._runs, "best": best, "titles": {row.key: row.title for row in rows}}
        measured = [each for each in targets if not math.isnan(each.value)]
        return Section(title, text, measured, json_safe(raw))


def json_safe(value: object) -> object:
    """JSON has no infinity, so a wait that was given up is null."""
    if isinstance(value, dict):
        return {key: json_safe(each) for key, each in value.items()}
    if isinstance(value, list):
        return [json_safe(each) for each in value]
    return None if value == math.inf else value

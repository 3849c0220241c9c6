"""Submits the cases, collects their outcomes, and holds those against what each declaration promises."""

import time
from collections import Counter, defaultdict
from random import Random
from typing import Any

from agentspaces_django import fleet

from .audit import DOUBLED, MISSING, WRONG_OUTCOME, Findings
from .project.entries import SALES, SHOPS, Case, Outcome, Sale, Takings

JOBS_FOR_A_CASE = 10

PATHS = {
    "written": "`@notify`, on written",
    "completed": "`@notify`, on completed",
    "propose": "`@propose`, `@ballot`, `@on_decision`",
    "motion": "`Motion`, `@ballot`, `@on_decision`",
    "estimate": "`Contribution`, `@on_estimate`",
    "join": "`@join`",
    "auction": "`@bid`",
}
REDUCE = "`@reduce`"


def _right(case: Case, path: str) -> list[Any]:
    """The values that a path may end in. A fault may take the cheapest bidder out of an auction."""
    decision = ["approve", {"approve": 2, "reject": 1}]
    right: dict[str, list[Any]] = {
        "written": [len(case.padding)],
        "completed": [len(case.padding)],
        "propose": [decision],
        "motion": [decision],
        "estimate": [sorted([case.number, 0.5])],
        "join": [[len(case.padding), [0, 1, 2], case.remark]],
        "auction": ["cheapest", "next"],
    }
    return right[path]


class Docket:
    def __init__(self, random: Random, retention: float) -> None:
        self.cases: list[Case] = []
        # By case and path, and then by the run of the handler: a second commit has another.
        self.outcomes: defaultdict[tuple[str, str], dict[str, Outcome]] = defaultdict(dict)
        self.folded: list[list[int]] = []  # The numbers in each state of the reducer.
        self.last_news = 0.0
        self._random = random
        self._retention = retention
        self._next_look = 0.0

    @property
    def settled(self) -> bool:
        """Whether nothing more is expected. It looks again soon if something is."""
        self._next_look = min(self._next_look, time.monotonic() + 1)
        count = len(self.cases)
        return len(self.outcomes) >= count * len(PATHS) and sum(map(len, self.folded)) >= count * SALES

    def keep_up(self, jobs_sent: int) -> None:
        while (number := len(self.cases)) * JOBS_FOR_A_CASE < jobs_sent:
            padding = "x" * 70_000 * (self._random.random() < 0.1)
            remark = self._random.random() < 0.5
            self.cases.append(Case(name=f"case-{number}", number=number, remark=remark, padding=padding))
            fleet.submit(self.cases[-1])
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + self._retention / 3
            self._look()

    def close_shops(self) -> None:
        """A state stays until its reducer forgets it. What it held by then is what the audit goes by."""
        self._look()
        fleet.submit_many(Sale(shop=shop, number=None) for shop in range(SHOPS))
        self.last_news = time.monotonic()

    def _look(self) -> None:
        results = fleet.space("results")
        for outcome in results.read_all(Outcome):
            if self.outcomes[outcome.case, outcome.path].setdefault(outcome.run, outcome) is outcome:
                self.last_news = time.monotonic()
        folded = [each.numbers for each in results.read_all(Takings)]
        if sum(map(len, folded)) > sum(map(len, self.folded)):
            self.folded, self.last_news = folded, time.monotonic()

    def check(self, findings: Findings) -> None:
        for case in self.cases:
            for path, label in PATHS.items():
                found = list(self.outcomes.get((case.name, path), {}).values())
                self._count(findings, label, f"{case.name} by {path}", len(found))
                for each in found:
                    findings.paths[label]["Resumed"] += each.attempt > 1
                    findings.runners_up += each.value == "next"
                    if each.value not in _right(case, path):
                        findings.add(WRONG_OUTCOME, f"{case.name} by {path}: {each.value!r}")
        times = Counter(number for numbers in self.folded for number in numbers)
        for number in range(len(self.cases) * SALES):
            self._count(findings, REDUCE, f"sale {number}", times[number])
        # A case's sales are written in one step, so they are folded one straight after the other.
        for numbers in self.folded:
            for before, number in zip([-1, *numbers], numbers, strict=False):
                if number % SALES and before != number - 1:
                    findings.add(WRONG_OUTCOME, f"sale {number} was folded after sale {before}")

    @staticmethod
    def _count(findings: Findings, label: str, what: str, times: int) -> None:
        findings.paths[label].update(Expected=1, Lost=int(not times), Duplicates=max(times - 1, 0))
        if times != 1:
            findings.add(DOUBLED if times else MISSING, f"{what}: {times} times")

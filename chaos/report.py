"""A run's figures, as Markdown."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from . import restarts
from .audit import Findings
from .faults import Fault
from .hosts import Host
from .trail import Mark

EXAMPLES = 5
OF_PATHS = ("Expected", "Lost", "Duplicates", "Resumed")


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *rows]
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _percentile(values: list[float], share: float) -> str:
    return f"{sorted(values)[math.ceil(share * len(values)) - 1]:.2f}" if values else ""


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in sorted(counts.items())) or "none"


def report(
    findings: Findings, marks: list[Mark], faults: list[Fault], hosts: list[Host], keys: Counter[str]
) -> str:
    began = [mark for mark in marks if mark.kind == "began"]
    kinds = Counter(fault.kind for fault in faults)
    calls = {
        "Needed": findings.needed,
        "Cut off in flight, and run again": findings.cut_off,
        "Made late, by a former holder": findings.late,
    }
    parts = [
        f"{len({mark.key for mark in began}):,} tasks, children included, took {len(began):,} runs.",
        _table(
            ["Fault", "Times", "Takes that its victims held"],
            [[kind, n, sum(f.held for f in faults if f.kind == kind)] for kind, n in sorted(kinds.items())],
        ),
        f"Replies lost: {sum(host.proxy.replies_lost for host in hosts):,}. "
        f"Starts that Celery gave up, as a pool process was killed: {sum(h.false_starts for h in hosts)}. "
        f"Handlers raised: {_listed(Counter(mark.value for mark in marks if mark.kind == 'raised'))}.",
        _table(
            ["Calls", "To the model", "To tools and steps"],
            [[name, counts["model"], counts["tool"]] for name, counts in calls.items()],
        ),
        f"Of the late calls, {findings.late_after_freeze:,} came from a process that had just been thawed.",
        _table(
            ["Seconds from SIGKILL to restart", "Tasks", "p50", "p99", "Most"],
            [
                [name, len(values), *(_percentile(values, share) for share in (0.5, 0.99, 1))]
                for name, values in restarts.delays(marks, faults).items()
            ],
        ),
        _table(
            ["Outcomes of cases", *OF_PATHS],
            [[name, *(counts.get(each, "") for each in OF_PATHS)] for name, counts in findings.paths.items()],
        ),
        f"Auctions that went to the second cheapest bidder: {findings.runners_up:,}.",
        f"Keys that stay: {_listed(keys)}.",
        _table(["Check", "Violations"], [[name, len(found)] for name, found in findings.violations.items()]),
    ]
    for name, found in findings.violations.items():
        if found:
            parts.append("\n- ".join([f"{name}:", *found[:EXAMPLES]]))
    return "\n\n".join(parts)

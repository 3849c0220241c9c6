"""Holds the trail, and what the caller saw, against the guarantees."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from .caller import Sent
from .faults import FREEZE, PAUSE, Fault
from .project.entries import Receipt
from .trail import Mark

LOST = "Tasks lost, failed or stuck"
TWICE = "Tasks not completed exactly once"
WRONG_RESULT = "Wrong results"
WRONG_TEXT = "Wrong streamed texts"
REPEATED = "Journaled calls repeated"
TWO_VALUES = "Steps that gave two values"
WRONG_KEY = "Idempotency keys or requests that changed or were shared"
UNFENCED = "Former holders that went on past one step"
MISSING = "Outcomes of cases lost"
DOUBLED = "Outcomes of cases doubled"
WRONG_OUTCOME = "Wrong outcomes of cases"
LEFT = "Keys left after retention"
WORKERS = "Workers that crashed or would not stop"
IDLE = "Faults that found no work in flight"

CHECKS = (
    LOST,
    TWICE,
    WRONG_RESULT,
    WRONG_TEXT,
    REPEATED,
    TWO_VALUES,
    WRONG_KEY,
    UNFENCED,
    MISSING,
    DOUBLED,
    WRONG_OUTCOME,
    LEFT,
    WORKERS,
    IDLE,
)

MODEL_STEPS = ("chat.calls", "chat", "raw")


@dataclass
class Findings:
    violations: dict[str, list[str]] = field(default_factory=lambda: {check: [] for check in CHECKS})
    # These are by "model" and "tool", which includes steps.
    needed: Counter[str] = field(default_factory=Counter)
    cut_off: Counter[str] = field(default_factory=Counter)
    late: Counter[str] = field(default_factory=Counter)
    late_after_freeze: int = 0
    paths: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    runners_up: int = 0  # Auctions that went to the second cheapest.

    def add(self, check: str, *details: str) -> None:
        self.violations[check] += details


def _grouped(marks: Iterable[Mark], kind: str, what: str) -> dict[tuple[str, str], set[str]]:
    found = defaultdict(set)
    for mark in marks:
        if mark.kind == kind:
            found[mark.job, mark.step].add(getattr(mark, what))
    return found


def check_calls(findings: Findings, marks: list[Mark], faults: list[Fault]) -> None:
    """Every call is a step's first, a repeat of one that was cut off, a former holder's last, or a violation.

    Nothing can stop a process that lost its task unawares from making the call that it was about to make.
    It must get no further, as it cannot journal the answer.
    """
    runs: dict[str, Mark] = {}
    latest = Counter[str]()  # The highest attempt of each job so far.
    callers: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    handed: set[tuple[str, str]] = set()
    last_steps: dict[str, str] = {}
    for mark in marks:
        place, where = (mark.job, mark.step), f"{mark.job} at {mark.step}, in run {mark.run}"
        if mark.kind == "began":
            runs[mark.run] = mark
            latest[mark.job] = max(latest[mark.job], mark.attempt)
        elif mark.kind == "handed":
            handed.add(place)
        elif mark.kind == "call":
            sort, run = "model" if mark.step in MODEL_STEPS else "tool", runs[mark.run]
            former = run.attempt < latest[mark.job]
            step = "tools" if mark.step.startswith("tools.") else mark.step  # A turn's tools start together.
            if former and last_steps.setdefault(mark.run, step) != step:
                findings.add(UNFENCED, where)
            if mark.run in callers[place] or (place in handed and not former):
                findings.add(REPEATED, where)
            elif place in handed:
                findings.late[sort] += 1
                findings.late_after_freeze += any(
                    each.kind in (PAUSE, FREEZE)
                    and run.pid in each.pids
                    and each.at < mark.at < each.until + 5
                    for each in faults
                )
            else:
                (findings.cut_off if callers[place] else findings.needed)[sort] += 1
            callers[place].add(mark.run)


def check_keys(findings: Findings, marks: list[Mark]) -> None:
    owners: dict[str, tuple[str, str]] = {}
    for place, keys in _grouped(marks, "call", "key").items():
        if len(keys) > 1 or owners.setdefault(min(keys), place) != place:
            findings.add(WRONG_KEY, f"{place[0]} at {place[1]}: {sorted(keys)}")


def check_results(
    findings: Findings, marks: list[Mark], sent: list[Sent], receipts: Counter[tuple[str, str]]
) -> None:
    answered, handed = _grouped(marks, "call", "value"), _grouped(marks, "handed", "value")
    ids = _grouped(marks, "began", "key")
    completions = defaultdict(list)
    for job, run in receipts.elements():
        completions[job].append(run)
        if job.endswith("/child"):
            answered[job.removesuffix("/child"), "child"].add(run)

    for (job, step), values in handed.items():
        if len(values) > 1:
            findings.add(TWO_VALUES, f"{job} at {step}: {sorted(values)}")
        if not values <= answered[job, step]:
            findings.add(WRONG_RESULT, f"{job} at {step} was handed {sorted(values)}, which no one answered")

    for each in sent:
        name = each.job.name
        if each.receipt is None:
            findings.add(LOST, f"{name} ({each.task.id}): {each.error}")
            continue
        for job in [name, f"{name}/child"] if each.job.child else [name]:
            events = sum(each.endings[task] for task in ids[job, ""])
            if (counts := (len(ids[job, ""]), len(completions[job]), events)) != (1, 1, 1):
                findings.add(TWICE, "{}: {} tasks, {} entries, {} result events".format(job, *counts))
        _check_receipt(findings, each, each.receipt, handed)
        if each.receipt.run not in completions[name]:
            findings.add(WRONG_RESULT, f"{name}: the caller's result is not the entry in the space")


def _check_receipt(
    findings: Findings, sent: Sent, receipt: Receipt, handed: dict[tuple[str, str], set[str]]
) -> None:
    job, values = sent.job, receipt.values
    steps = ["first", "chat", "raw", "last", *["child"] * bool(job.child)]
    tools = ["tools.look_up", "tools.notify"][: job.tools]
    exact = all(handed[job.name, step] == {values.get(step)} for step in steps)
    if receipt.name != job.name or not exact or not all(handed[job.name, tool] for tool in tools):
        findings.add(WRONG_RESULT, f"{job.name}: {receipt!r}")
    text = values.get("chat", "") * job.stream_chat + values.get("raw", "") * job.stream_raw
    if sent.texts != [text, text]:
        findings.add(WRONG_TEXT, f"{job.name}: {sent.texts!r}, and not {text!r}")

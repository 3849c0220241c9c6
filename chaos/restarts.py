"""How long the tasks of a killed process waited to run again."""

from collections import defaultdict
from itertools import pairwise

from agentspaces_django.space.presence import DOUBT

from .faults import KILL_CHILD, KILL_REDIS, KILL_WORKER, Fault
from .trail import Mark

ALL = "All"
AFTER_OUTAGE = f"Redis was down meanwhile, or in the {DOUBT:g} s before"
AGAIN = "Otherwise, the task had been interrupted before"
REST = "The rest, whatever other faults overlapped"


def delays(marks: list[Mark], faults: list[Fault]) -> dict[str, list[float]]:
    """Seconds from a SIGKILL to the first line of the next run, for each run that it ended.

    Each counts under ALL and in one other class. A task that was claimed, but whose handler had not reached
    its first line, left no mark and is not counted.
    """
    killed = defaultdict(list)
    for fault in faults:
        for pid in fault.pids if fault.kind in (KILL_CHILD, KILL_WORKER) else ():
            killed[pid].append(fault.at)
    outages = [each for each in faults if each.kind == KILL_REDIS]
    raised = {mark.run for mark in marks if mark.kind == "raised"}
    runs = defaultdict(list)
    for mark in marks:
        if mark.kind == "began":
            runs[mark.key].append(mark)

    found: dict[str, list[float]] = {name: [] for name in (ALL, AFTER_OUTAGE, AGAIN, REST)}
    for each in runs.values():
        for earlier, (run, following) in enumerate(pairwise(each)):
            # A run may begin in the moment between the clock being read and the signal arriving.
            at = next((at for at in killed[run.pid] if run.at - 1 < at < following.at), None)
            if at is None or run.run in raised:
                continue
            doubted = any(outage.at < following.at and at < outage.until + DOUBT for outage in outages)
            for name in (ALL, AFTER_OUTAGE if doubted else AGAIN if earlier else REST):
                found[name].append(following.at - at)
    return found

"""Submits the jobs, and keeps what a caller can see of each before its retention ends."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from random import Random

from agentspaces_django import fleet
from agentspaces_django.exceptions import TaskError
from agentspaces_django.group import connect
from agentspaces_django.space import events
from agentspaces_django.space.faces import BLOCKING, block

from .project.entries import AsyncJob, BlockingJob, Job, Receipt


@dataclass
class Sent:
    job: Job
    task: fleet.Task
    receipt: Receipt | None = None
    error: str = "it did not end"
    texts: list[str] = field(default_factory=list)  # As a watcher has it: at the end, and once compacted.
    endings: Counter[str] = field(default_factory=Counter)  # `result` events, by task of its tree.


def jobs(random: Random, count: int) -> list[Job]:
    return [
        random.choice([BlockingJob, AsyncJob])(
            name=f"job-{number}",
            stream_chat=random.random() < 0.5,
            stream_raw=random.random() < 0.5,
            tools=random.choice([1, 2]),
            child=random.choice([None, None, "def", "async def"]),
        )
        for number in range(count)
    ]


def _text(task: fleet.Task) -> str:
    text = ""
    for event in task.events(timeout=5):
        text = "" if event.type == "restarted" else text + event.data if event.type == "token" else text
    return text


def _endings(task: fleet.Task) -> Counter[str]:
    """From the stored log, as `Task.events` stops at the first ending and would never show a second."""
    found, after, more = Counter[str](), 0, True
    while more:
        page, more = block(events.read(block(connect(BLOCKING)), task.id, after))
        found.update(each.task for each in page if each.kind == "done")
        after = page[-1].position if page else after
    return found


class Caller:
    def __init__(self, unsent: list[Job], retention: float) -> None:
        self.unsent = deque(unsent)
        self.sent: list[Sent] = []
        self.open: list[Sent] = []
        self.receipts = Counter[tuple[str, str]]()  # Entries seen in the results space, by job and run.
        self.last_ending = time.monotonic()
        self._retention = retention
        self._to_review: deque[tuple[float, Sent]] = deque()
        self._next_look = self._next_count = 0.0

    @property
    def reviewing(self) -> bool:
        return bool(self._to_review)

    def submit(self) -> None:
        job = self.unsent.popleft()
        self.sent.append(Sent(job, fleet.submit(job)))
        self.open.append(self.sent[-1])

    def tend(self) -> None:
        now = time.monotonic()
        if now >= self._next_look:
            self._next_look = now + 0.5
            self.open = [each for each in self.open if not self._collect(each)]
        while self._to_review and self._to_review[0][0] <= now:
            self._review(self._to_review.popleft()[1])
        if now >= self._next_count:
            self._next_count = now + self._retention / 3
            # A raw take would make this process one that notices deaths, and flatter the restart times.
            self.receipts |= Counter((r.name, r.run) for r in fleet.space("results").read_all(Receipt))

    def _collect(self, sent: Sent) -> bool:
        try:
            if sent.task.status() in (fleet.Status.QUEUED, fleet.Status.RUNNING):
                return False
            sent.receipt = sent.task.result()
            sent.texts.append(_text(sent.task))
            self._to_review.append((time.monotonic() + self._retention / 2, sent))
        except TaskError as error:
            sent.receipt, sent.error = None, str(error)
        self.last_ending = time.monotonic()
        return True

    def _review(self, sent: Sent) -> None:
        """A second look, by when a former holder has had time to do harm."""
        try:
            sent.texts.append(_text(sent.task))
            sent.endings = _endings(sent.task)
        except TaskError as error:
            sent.receipt, sent.error = None, f"it went before its retention ended: {error}"

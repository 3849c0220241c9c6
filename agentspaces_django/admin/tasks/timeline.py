"""A task and all that stems from it, as rows on one time axis."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ...exceptions import EntryRejected
from ...space import events, listing
from ...space.events import ENDINGS, Logged
from ...space.faces import block
from ...space.listing import Described
from ...space.store import OPEN_STATES
from . import display, rows

MOST_EVENTS, MOST_BYTES = 10_000, 8 * 1024 * 1024
MOST_TASKS, MOST_SPANS, MOST_PROGRESS = 60, 300, 10
SPARE_SPANS = 100  # For attempts alone, so that a busy one does not hide those after it.
NOTE_CHARS = 2000


@dataclass
class Span:
    key: str
    kind: str
    name: str
    start: int
    end: int | None = None  # None while it lasts.
    state: str = ""
    note: str = ""
    why: str = ""
    content: str = ""  # Only ever set for those who may read payloads.
    task: str = ""
    call: str = ""  # Pairs the two events of a tool call.
    inside: list["Span"] = field(default_factory=list)


def _read(entry: Described) -> tuple[dict[str, list[Logged]], bool]:
    """The events of each task in the tree, and whether more were left unread."""
    by_task: dict[str, list[Logged]] = defaultdict(list)
    # A task's events follow its position, unless a retry has moved that.
    after, more, count, size = 0 if entry.cause or entry.attempt > 1 else entry.position, True, 0, 0
    while more and count < MOST_EVENTS and size < MOST_BYTES:
        page, more = block(events.read(rows.store(), entry.tree, after))
        for event in page:
            by_task[event.task].append(event)
            after, count, size = event.position, count + 1, size + len(event.data)
    return by_task, more


class Timeline:
    def __init__(self, entry: Described, *, private: bool) -> None:
        self._store, self._private, self._entry = rows.store(), private, entry
        self._events, self.clipped = _read(entry)
        self._unread, self.length = self.clipped, 1
        self._seen, self._room = {entry.id}, MOST_SPANS
        self.has_open_tasks = False
        self.root = self._task(entry, "task")

    def text(self) -> str:
        """What the task has streamed, as a watcher would have it."""
        pieces: list[Logged] = []
        for event in self._events[self._entry.id] if self._private and self._entry.trusted else ():
            if event.kind in ("restarted", "text"):
                pieces = []
            if event.kind in ("token", "text"):
                pieces.append(event)
        try:
            text = b"".join(events.content(self._store, each) for each in pieces)
        except EntryRejected as error:
            return f"[The text was rejected, as {error}]"
        return display.clip(text.decode(errors="replace"))

    def rows(self) -> list[dict[str, Any]]:
        flat: list[tuple[int, Span]] = []
        stack = [(0, self.root)]
        while stack:
            depth, span = stack.pop()
            flat.append((depth, span))
            stack += [(depth + 1, each) for each in sorted(span.inside, key=lambda each: each.start)[::-1]]
        now, origin = display.now(), self.root.start
        self.length = max(max(span.end or now for _, span in flat) - origin, 1)
        return [
            {
                "span": span,
                "depth": min(depth, 12),
                "at": display.moment(span.start),
                "offset": display.span(span.start - origin) if depth else "",
                "duration": "" if span.end == span.start else display.span((span.end or now) - span.start),
                **self._bar(span.start - origin, (span.end or now) - span.start),
            }
            for depth, span in flat
        ]

    def _bar(self, offset: int, length: int) -> dict[str, str]:
        """As text, or a locale with decimal commas would break the SVG."""
        width = min(max(100 * length / self.length, 0.8), 100)
        return {"x": f"{min(max(100 * offset / self.length, 0), 100 - width):.2f}", "width": f"{width:.2f}"}

    def _task(self, entry: Described, kind: str) -> Span:
        log = self._events.get(entry.id, [])
        start = min([entry.position, *(each.position for each in log[:1])])
        name, state = display.type_name(entry.type), entry.phase or entry.state
        task = Span(entry.id, kind, name, start, state=state, note=entry.agent, task=entry.id)
        if entry.state in OPEN_STATES:
            self.has_open_tasks = True
        else:
            task.end = entry.ended or max([start, *(each.position for each in log[-1:])])
        if entry.rejection:
            task.why = f"Rejected, as {entry.rejection}"
        children = self._related([each.data.decode(errors="replace") for each in log if each.kind == "child"])
        outdated = set([each.position for each in log if each.kind == "progress"][:-MOST_PROGRESS])
        self.clipped |= bool(outdated)
        for event in log:
            if self._room <= -SPARE_SPANS:
                self._unread = self.clipped = True
                break
            if self._room <= 0 and event.kind in ("model", "step", "progress", "child"):
                self.clipped = True
            elif event.position not in outdated:
                self._add(entry, task, event, children)
        if task.inside and task.inside[-1].end is None and (entry.state != "running" or self._unread):
            # The event that ends it is past what was read, or has expired.
            _end(task.inside[-1], log[-1].position, "")
        stages = self._related([each for each in entry.answers if each in self._events])
        task.inside += [self._task(each, "stage") for each in stages.values()]
        return task

    def _related(self, ids: list[str]) -> dict[str, Described]:
        new = [each for each in dict.fromkeys(ids) if each not in self._seen and listing.ID.fullmatch(each)]
        shown = new[: max(MOST_TASKS - len(self._seen), 0)]
        self.clipped |= len(shown) < len(new)
        self._seen.update(shown)
        return {each.id: each for each in block(listing.describe(self._store, shown))}

    def _add(self, entry: Described, task: Span, event: Logged, children: dict[str, Described]) -> None:
        at, attempt = event.position, task.inside[-1] if task.inside else None
        if attempt and (attempt.kind != "attempt" or attempt.end is not None):
            attempt = None
        if event.kind == "started":
            if attempt:
                _end(attempt, at, "")
            name = f"Attempt {event.attempt}"
            self._put(task, Span(str(at), "attempt", name, at, state="running", note=event.agent))
        elif event.kind == "child":
            if child := children.pop(event.data.decode(errors="replace"), None):
                self._put(attempt or task, self._task(child, "child"))
        elif not attempt:
            return
        elif event.kind in ENDINGS:
            _end(attempt, at, event.kind)
        elif event.kind == "cause":
            self._explain(entry, attempt, event)
        elif event.kind in ("model", "step", "tool", "progress"):
            try:
                self._work(attempt, event, private=self._private and entry.trusted)
            except (EntryRejected, ValueError, LookupError, TypeError):
                self._put(attempt, Span(str(at), event.kind, "", at, at, "rejected", why="It cannot be read"))

    def _put(self, parent: Span, span: Span) -> None:
        parent.inside.append(span)
        self._room -= 1

    def _explain(self, entry: Described, attempt: Span, event: Logged) -> None:
        cause, _, sealed = event.data.partition(b" ")
        found = rows.failure(entry, cause.decode(errors="replace"), sealed, private=self._private)
        if cause == b"gathering":
            attempt.note += f" · {found.reason}"
            return _end(attempt, event.position, "done")
        blameless = cause in (b"interrupted", b"returned", b"parked")
        _end(attempt, event.position, "interrupted" if blameless else "failed")
        attempt.why, attempt.content = found.reason, found.traceback
        return None

    def _work(self, attempt: Span, event: Logged, *, private: bool) -> None:
        at, content = event.position, events.content(self._store, event)
        span = Span(str(at), event.kind, "", at, at)
        if event.kind == "progress":
            span.content = display.pretty(content, NOTE_CHARS) if private else ""
            return self._put(attempt, span)
        data = json.loads(content)
        span.name = display.clip(data["name"], 200)
        if event.kind == "tool":
            return self._tool(attempt, span, data, private=private)
        span.name = span.name.rpartition("<locals>.")[2]
        self.clipped |= bool(data.get("last"))
        span.end = max(at - round(data["ago"] * display.SECOND), attempt.start)
        span.start = max(span.end - round(data.get("duration", 0) * display.SECOND), attempt.start)
        status, error = data.get("status"), data.get("error")
        failed = error or (status or 0) >= 400
        span.state = "replayed" if data.get("replayed") else "failed" if failed else "done"
        span.note = " · ".join(
            str(each) for each in (data.get("provider"), status and f"HTTP {status}") if each
        )
        span.why = f"it raised {error}" if error else ""
        return self._put(attempt, span)

    def _tool(self, attempt: Span, span: Span, data: dict[str, Any], *, private: bool) -> None:
        call = f"{data['id']} {span.name}"
        if data["status"] == "started":
            if self._room <= 0:
                self.clipped = True
                return None
            span.end, span.state, span.call = None, "running", call
            span.content = display.clip(data["arguments"], NOTE_CHARS) if private else ""
            return self._put(attempt, span)
        for started in attempt.inside:
            if started.kind == "tool" and started.end is None and started.call == call:
                started.end = span.start
                outcome = "done" if data["status"] == "done" else "failed"
                started.state = "replayed" if data.get("replayed") else outcome
                break
        return None


def _end(attempt: Span, at: int, state: str) -> None:
    attempt.end, attempt.state = at, state
    for each in attempt.inside:
        if each.kind == "tool" and each.end is None:
            each.end, each.state = at, state and "interrupted"

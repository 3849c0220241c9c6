"""A task's events, replayed from a cursor and then live."""

import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..exceptions import (
    EntryRejected,
    InvalidInput,
    RedisUnavailable,
    TaskFailed,
    TaskLost,
    TaskTimeout,
    Undecided,
)
from ..group import connect, prepare
from ..space import events
from ..space.envelope import Header, Opened
from ..space.events import ENDINGS, TRACES, Logged
from ..space.faces import Face
from ..space.payloads import parse_for_display
from ..space.store import Store
from .outcomes import UNSENT, Answer, header_of, lost, outcome_of, records
from .waiting import after_waiting, refuse_uncommitted, stepping_aside

RECHECK = 5.0

Visible = Callable[[Header], Awaitable[bool]]


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened to a task. Pass `cursor` as `after=` to carry on from it."""

    cursor: str
    task: str
    agent: str | None
    type: str
    attempt: int
    data: Any = None


def read_cursor(cursor: str | int | None) -> int:
    if not re.fullmatch(r"[0-9]{0,16}", text := str(cursor or "")):
        raise InvalidInput(f"{text[:40]!r} is not a cursor. Pass the `cursor` of an event, or nothing.")
    return int(text or 0)


class _Reader:
    """Picks one task's events, or those of its whole subtree, out of the tree's log."""

    def __init__(
        self, store: Store, task_id: str, after: int, children: bool, visible: Visible | None
    ) -> None:
        self._store = store
        self._after = after
        self._children = children
        self._visible = visible
        self._with_text: set[str] = set()
        self._failed: set[str] = set()
        self.open = {task_id}

    async def read(self, logged: Logged) -> list[Event]:
        """Changes nothing if it raises, so the same event can be read again."""
        if logged.task in self._failed and logged.kind != "child":  # It has been retried.
            self._failed.remove(logged.task)
            self.open.add(logged.task)
        if logged.task not in self.open or logged.kind in TRACES:
            return []
        if logged.kind in ENDINGS:
            return await self._ending(logged)
        if logged.kind == "child":
            if self._children:
                [child] = await self._store.load([logged.data.decode()], whole=False)
                if child and await self._may_see(child):
                    self.open.add(child.header.id)
            return []
        if logged.position <= self._after:
            return []
        if logged.kind in ("started", "restarted"):
            return [_event(logged, logged.kind)]
        content = events.content(self._store, logged)
        if logged.kind not in ("token", "text"):
            return [_event(logged, logged.kind, parse_for_display(content))]
        found = [_event(logged, "token", content.decode())]
        if logged.kind == "text" and (self._after or logged.task in self._with_text):
            # This stands for all of the task's tokens, and the watcher may have some of them.
            found.insert(0, _event(logged._replace(position=logged.position - 1), "restarted"))
        self._with_text.add(logged.task)
        return found

    async def _ending(self, logged: Logged) -> list[Event]:
        kind, data, stages = logged.kind, None, []
        if kind in ("done", "failed"):
            [record] = await self._store.poll([logged.task])
            if kind == "failed" and record and (record.state, record.attempt) != (kind, logged.attempt):
                return []  # It was retried after this was fetched.
            outcome = await outcome_of(self._store, logged.task, record)
            if isinstance(outcome, TaskFailed):
                data = {"reason": outcome.public_reason}
            elif kind == "failed":
                data = {"reason": "the reason is no longer kept"}
            elif isinstance(outcome, Answer):
                data = parse_for_display(outcome.json())
                stages = [each for each in outcome.outputs if self._children and await self._is_stage(each)]
        self.open.remove(logged.task)
        if kind == "failed":
            self._failed.add(logged.task)
        self.open.update(each.header.id for each in stages)
        return [_event(logged, "result" if kind == "done" else kind, data)] * (logged.position > self._after)

    async def _may_see(self, opened: Opened) -> bool:
        return self._visible is None or await self._visible(opened.header)

    async def _is_stage(self, output: Opened) -> bool:
        """Whether a returned entry carries the chain on."""
        if not output.header.space or not await self._may_see(output):
            return False
        view = await (await prepare(self._store.face)).directory.view(self._store)
        for card, _ in view.known.taking(output.header.type):
            for lane in card.lanes:
                if await lane.wants(self._store, output):
                    return True
        [record] = await self._store.poll([output.header.id])
        return bool(record and record.attempt)


def _event(logged: Logged, kind: str, data: Any = None) -> Event:
    return Event(str(logged.position), logged.task, logged.agent or None, kind, logged.attempt, data)


async def follow(
    face: Face,
    task_id: str,
    after: int = 0,
    *,
    children: bool = False,
    timeout: float = float("inf"),
    visible: Visible | None = None,
) -> AsyncGenerator[Event, None]:
    """Ends after the last event. `visible` may hide a descendant, and with it all of its own."""
    await refuse_uncommitted(face, [task_id])
    store, deadline = await connect(face), time.monotonic() + timeout
    tree = (await header_of(store, task_id)).root or task_id
    record = (await records(store, [task_id]))[task_id] or UNSENT
    reader, alarm = _Reader(store, task_id, after, children, visible), face.alarm()
    # A task's events follow its position, unless a retry has moved that.
    position = 0 if record.cause or record.attempt > 1 else record.position
    vanished = set[str]()
    store.listener.on(f"events:{tree}", alarm.set)
    try:
        while reader.open:
            try:
                page, more = await events.read(store, tree, position, watch=True)
                for logged in page:
                    try:
                        found = await reader.read(logged)
                    except (EntryRejected, TaskLost):
                        if logged.kind != "child":
                            raise
                        found = []
                    for event in found:
                        yield event
                    position = logged.position
                if more or not reader.open:
                    continue
                # These had no record before the read above, and still no ending: they will get none.
                if task_id in vanished & reader.open:
                    raise lost(task_id)
                reader.open -= vanished
                if reader.open and not await _pause(face, alarm.wait, task_id, deadline):
                    current = await records(store, list(reader.open))
                    vanished = {each for each, state in current.items() if state is None}
            except (RedisUnavailable, Undecided):
                await _pause(face, alarm.wait, task_id, deadline)
    finally:
        store.listener.off(f"events:{tree}", alarm.set)


async def _pause(face: Face, wait: Callable[[float], Awaitable[bool]], task_id: str, deadline: float) -> bool:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TaskTimeout(f"The events of task {task_id} did not end in time.", task_id)
    async with stepping_aside(face, left):
        woken = await wait(min(left, RECHECK))
    await after_waiting(face)
    return woken

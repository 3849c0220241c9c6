"""Waits for tasks to end."""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, Self

from ..agents.cards import CALLABLE
from ..exceptions import (
    EntryRejected,
    NotCommitted,
    RedisUnavailable,
    ResultRejected,
    TaskError,
    TaskTimeout,
    Undecided,
)
from ..group import connect, prepare
from ..runtime import outbox, transactions
from ..runtime.take import running
from ..space.drafts import Draft
from ..space.faces import Face, refuse_blocking_the_hub
from ..space.link import BlockingLink
from ..space.store import OPEN_STATES, Record, Store
from .outcomes import UNSENT, Answer, checked, header_of, outcome_of, records
from .sending import send_now

# Wake-ups can be lost, so a waiter also looks this often; less often when it waits for thousands.
RECHECK = 2.0

POLL = 0.05

# How long a thread waits for an answer on its own connection.
OWN_WAIT = 0.05


def stepping_aside(face: Face, timeout: float) -> AbstractAsyncContextManager[None]:
    """Wraps every wait on the fleet, for the sake of a handler that does the waiting."""
    if face.blocking:
        refuse_blocking_the_hub()
    take = running.get()
    return take.waiting(face, timeout) if take else nullcontext()


async def after_waiting(face: Face) -> None:
    """Meanwhile the take may have been lost, and keys and rules may have changed."""
    if take := running.get():
        take.check()
    await prepare(face)


async def poll_until(face: Face, holds: Callable[[], Awaitable[bool]], timeout: float) -> bool:
    """Whether `holds` comes true in time. For what rings no bell."""
    deadline = time.monotonic() + timeout
    if (found := await holds()) or not timeout:
        return found
    async with stepping_aside(face, timeout):
        alarm, pause = face.alarm(), POLL / 16
        while not found and (left := deadline - time.monotonic()) > 0:
            await alarm.wait(min(left, pause := min(pause * 2, POLL)))
            await after_waiting(face)
            found = await holds()
    return found


async def refuse_uncommitted(face: Face, ids: Sequence[str]) -> None:
    if await transactions.open_aliases(face) and (task_id := await face.sync(outbox.uncommitted, ids)):
        raise NotCommitted(
            f"Task {task_id} is sent when this transaction commits, so waiting for it here would never end. "
            f"Wait after the atomic() block, or use fleet.call, which sends at once."
        )


class _Watch:
    def __init__(self, store: Store, ids: Iterable[str], timeout: float) -> None:
        self._store = store
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._alarm = store.face.alarm()
        self._notes: deque[tuple[str, Any]] = deque()
        self._callbacks = {each: partial(self.hear, each) for each in ids}
        self._open: dict[str, Record | None] = dict.fromkeys(self._callbacks)
        self._outage: RedisUnavailable | None = None
        self._undecided: dict[str, Undecided] = {}
        self.outcomes: dict[str, Answer | TaskError] = {}

    def __enter__(self) -> Self:
        for each, callback in self._callbacks.items():
            self._store.listener.on(f"end:{each}", callback)
        return self

    def __exit__(self, *exception: object) -> None:
        while self._callbacks:
            each, callback = self._callbacks.popitem()
            self._store.listener.off(f"end:{each}", callback)

    def hear(self, task_id: str, note: Any) -> None:
        self._notes.append((task_id, note))
        self._alarm.set()

    async def _end(self, task_id: str, reading: Awaitable[Answer | TaskError], *, raising: bool) -> None:
        try:
            outcome = await reading
        except Undecided as error:
            self._undecided[task_id] = error
            return
        except EntryRejected as error:
            said = (
                str(error)
                if task_id in str(error)
                else f"The result of task {task_id} was rejected, as {error}."
            )
            outcome = ResultRejected(said, task_id)
        if raising and isinstance(outcome, TaskError):
            raise outcome
        self.outcomes[task_id] = outcome
        del self._open[task_id]

    async def look(self, ids: list[str], *, raising: bool) -> None:
        for each, record in (await records(self._store, ids, watch=True)).items():
            if record and record.state in OPEN_STATES:
                self._open[each] = record
            else:
                await self._end(each, outcome_of(self._store, each, record), raising=raising)

    async def accept(self, task_id: str, note: Any, *, raising: bool = True) -> None:
        """Ends the wait for a task with the answer that came with its bell."""
        await self._end(task_id, self._noted(task_id, note), raising=raising)

    async def _noted(self, task_id: str, note: Any) -> Answer:
        return await checked(self._store, task_id, [await self._store.open(note[0].decode(), note[1])])

    async def wait(self, *, raising: bool) -> None:
        next_look = time.monotonic() + RECHECK
        while self._open:
            await self._alarm.wait(min(next_look, self._deadline) - time.monotonic())
            await after_waiting(self._store.face)
            now, stale = time.monotonic(), []
            try:
                while self._notes:
                    each, note = self._notes.popleft()
                    if note and each in self._open:
                        await self.accept(each, note, raising=raising)
                    else:
                        stale.append(each)
                if now >= min(next_look, self._deadline):
                    stale, next_look = list(self._open), now + min(RECHECK + len(self._open) / 1000, 60)
                if stale := [each for each in dict.fromkeys(stale) if each in self._open]:
                    await self.look(stale, raising=raising)
                self._outage = None
            except RedisUnavailable as error:
                self._outage, next_look = error, now
            if self._open and now >= self._deadline:
                raise await self._timed_out()

    async def _timed_out(self) -> TaskTimeout:
        task_id, record = next(iter(self._open.items()))
        try:
            why = str(
                self._outage or self._undecided.get(task_id) or await _explain(self._store, task_id, record)
            )
        except (RedisUnavailable, TaskError, EntryRejected) as error:
            why = str(error)
        others = f" and {len(self._open) - 1} more" if len(self._open) > 1 else ""
        return TaskTimeout(f"Task {task_id}{others} did not end within {self._timeout:g} s. {why}", task_id)


async def _explain(store: Store, task_id: str, record: Record | None) -> str:
    if record is UNSENT:
        return "It is in the outbox, from where a worker sends it."
    if record and record.state == "running":
        return f"It is running in {record.agent or 'a raw take'}, on attempt {record.attempt}."
    if record and record.state == "delayed" and record.cause == "parked":
        return "It is parked until a budget has room."
    header = await header_of(store, task_id)
    [opened] = await store.load([task_id], whole=False)
    view = await (await prepare(store.face)).directory.view(store, fresh=True)
    lanes = [lane for card, _ in view.live.taking(header.type) for lane in card.lanes]
    lanes = [lane for lane in lanes if lane.kind in CALLABLE]
    lanes = [lane for lane in lanes if (lane.space, lane.type) == (header.space, header.type)]
    wanting = [lane for lane in lanes if opened and await lane.wants(store, opened)]
    hindrances = [await lane.hindrance(store) for lane in wanting]
    if wanting and all(hindrances):
        return f"No live agent may take it now: {'; '.join(sorted(set(map(str, hindrances))))}."
    if record and record.cause == "declined" and wanting and all(lane.kind == "auction" for lane in wanting):
        return "Every agent that has been asked to bid for it has declined."
    if takers := sorted({lane.agent for lane in wanting}):
        state = "waits to be tried again" if record and record.state == "delayed" else "is queued"
        return f"It {state}. Live agents that take {header.type}: {', '.join(takers)}."
    if lanes:
        others = ", ".join(sorted({lane.agent for lane in lanes}))
        return f"No live agent takes this {header.type}: its to=, tags or fields rule out {others}."
    return (
        f"No live agent takes {header.type} in space {header.space!r}. Is `celery -A workers worker` running?"
    )


async def wait_for(
    face: Face, ids: Sequence[str], timeout: float, *, raising: bool = True
) -> dict[str, Answer | TaskError]:
    """The outcome of every task. With `raising`, the first error ends the wait."""
    await refuse_uncommitted(face, ids)
    with _Watch(await connect(face), ids, timeout) as watch:
        await watch.look(list(dict.fromkeys(ids)), raising=raising)
        if len(watch.outcomes) < len(set(ids)):
            async with stepping_aside(face, timeout):
                await watch.wait(raising=raising)
    return watch.outcomes


async def call(face: Face, draft: Draft, timeout: float) -> Answer:
    """Sends a task at once and waits for its answer."""
    task_id, store, aside = draft.header.id, await connect(face), stepping_aside(face, timeout)
    watch, link = _Watch(store, [task_id], timeout), store.link
    # A quick answer reaches a thread sooner on that thread's own connection than by way of the hub.
    if (
        isinstance(link, BlockingLink)
        and 0 < OWN_WAIT < timeout / 10
        and link.has_spare()
        and not running.get()
    ):
        draft.awaited = mailbox = f">{task_id}"
        if await send_now(face, [draft]) == ["new"] and (note := await link.collect(mailbox, OWN_WAIT)):
            await watch.accept(task_id, note)
        if not watch.outcomes:
            with watch:
                watch.hear(task_id, None)
                await watch.wait(raising=True)
    else:
        draft.awaited = True
        with watch:
            if await send_now(face, [draft]) != ["new"]:
                await watch.look([task_id], raising=True)
            async with aside:
                await watch.wait(raising=True)
    answer = watch.outcomes[task_id]
    assert isinstance(answer, Answer)
    return answer

"""The caller's handle on a task."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ..durations import Duration, patience
from ..exceptions import InvalidInput, TaskError
from ..group import connect
from ..runtime import outbox
from ..space.discarding import discard
from ..space.faces import AWAITING, BLOCKING, Face, block, block_each
from .following import Event, follow, read_cursor
from .outcomes import UNSENT, lost, records
from .waiting import wait_for

_ID = re.compile(r"[0-9a-f]{32}")


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


@dataclass(frozen=True, slots=True)
class Task:
    id: str

    def __post_init__(self) -> None:
        if not isinstance(self.id, str) or not _ID.fullmatch(self.id):
            raise InvalidInput(f"{self.id!r:.80} is not a task id, which is 32 hexadecimal digits.")

    def status(self) -> Status:
        return block(self._status(BLOCKING))

    async def astatus(self) -> Status:
        return await self._status(AWAITING)

    def result(self, timeout: Duration | None = None) -> Any:
        """What the handler returned. Raises a TaskError if the task gave nothing, or not in time."""
        return block(gather(BLOCKING, [self], timeout))[0]

    async def aresult(self, timeout: Duration | None = None) -> Any:
        return (await gather(AWAITING, [self], timeout))[0]

    def events(
        self, after: str | None = None, children: bool = False, timeout: Duration | None = None
    ) -> Iterator[Event]:
        """Every event after a cursor, to the end. `children` adds child tasks and chained stages."""
        return block_each(
            follow(BLOCKING, self.id, read_cursor(after), children=children, timeout=patience(timeout))
        )

    def aevents(
        self, after: str | None = None, children: bool = False, timeout: Duration | None = None
    ) -> AsyncIterator[Event]:
        return follow(AWAITING, self.id, read_cursor(after), children=children, timeout=patience(timeout))

    def cancel(self) -> bool:
        """Cancels the task and all that stem from it. False if it had already ended."""
        return block(self._cancel(BLOCKING))

    async def acancel(self) -> bool:
        return await self._cancel(AWAITING)

    def retry(self, *, fresh: bool = False) -> bool:
        """Runs a failed task again, from its journal or, if `fresh`, without.

        False if it has not failed, or if the `lease` that it was submitted with has run out.
        """
        return block(self._retry(BLOCKING, fresh))

    async def aretry(self, *, fresh: bool = False) -> bool:
        return await self._retry(AWAITING, fresh)

    def discard(self) -> bool:
        """Deletes a failed task, with its input, events and journal. False if it has not failed."""
        return block(self._discard(BLOCKING))

    async def adiscard(self) -> bool:
        return await self._discard(AWAITING)

    async def _discard(self, face: Face) -> bool:
        failed = await self._status(face) is Status.FAILED
        return failed and (await discard(await connect(face), [self.id]))[0]

    async def _retry(self, face: Face, fresh: bool) -> bool:
        failed = await self._status(face) is Status.FAILED
        return failed and (await (await connect(face)).retry([self.id], fresh=fresh))[0]

    async def _status(self, face: Face) -> Status:
        record = (await records(await connect(face), [self.id]))[self.id]
        if record is None:
            raise lost(self.id)
        return Status.QUEUED if record.state == "delayed" else Status(record.state)

    async def _cancel(self, face: Face) -> bool:
        store = await connect(face)
        record = (await records(store, [self.id]))[self.id]
        if record is None:
            raise lost(self.id)
        if record is UNSENT:
            await face.sync(outbox.send_cancelled, self.id)
            return True
        return await store.cancel(self.id)


async def gather(
    face: Face, tasks: Iterable[Task], timeout: Duration | None, *, return_exceptions: bool = False
) -> list[Any]:
    if isinstance(tasks, Task | str):
        raise InvalidInput("gather takes a list of tasks. For one, use task.result().")
    ids = [(each if isinstance(each, Task) else Task(each)).id for each in tasks]
    outcomes = await wait_for(face, ids, patience(timeout), raising=not return_exceptions)
    return [found if isinstance(found := outcomes[each], TaskError) else found.value() for each in ids]

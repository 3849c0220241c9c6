"""Reads how a task ended."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..exceptions import EntryRejected, TaskCancelled, TaskError, TaskExpired, TaskFailed, TaskLost
from ..runtime import outbox
from ..space import entries
from ..space.envelope import Header, Opened
from ..space.store import Record, Store
from ..space.takes import failure_of
from ..space.verdicts import TAKE

# Stands in for the record of a task that is still in the outbox.
UNSENT = Record("queued", "", 0, 0, "", [], "", None, None, None)


class Answer(NamedTuple):
    """What a handler returned."""

    outputs: list[Opened]

    def value(self) -> Any:
        values = [entries.decode(header.type, header.path, payload) for header, _, payload, _ in self.outputs]
        return values if self.outputs[0].header.part else values[0]

    def json(self) -> bytes:
        joined = b",".join(each.payload for each in self.outputs)
        return b"[%s]" % joined if self.outputs[0].header.part else joined


def lost(task_id: str) -> TaskLost:
    return TaskLost(
        f"There is no task {task_id}: its transaction rolled back, it ended longer ago than results are "
        f"kept, or Redis lost it.",
        task_id,
    )


async def records(store: Store, ids: Sequence[str], *, watch: bool = False) -> dict[str, Record | None]:
    """The record of each task, wherever it is."""
    found = dict(zip(ids, await store.poll(ids, watch=watch), strict=True))
    if missing := [each for each, record in found.items() if record is None]:
        # A row is deleted only after Redis has its entry, so looking in this order misses nothing.
        unsent = await store.face.sync(outbox.waiting, missing)
        for each, record in zip(missing, await store.poll(missing, watch=watch), strict=True):
            found[each] = record or (UNSENT if each in unsent else None)
    return found


async def header_of(store: Store, task_id: str) -> Header:
    """What the task's writer signed, wherever the task is."""
    [opened] = await store.load([task_id], whole=False)
    if opened is None:
        if row := (await store.face.sync(outbox.waiting, [task_id])).get(task_id):
            return (await store.open(task_id, bytes(row.envelope), whole=False)).header
        [opened] = await store.load([task_id], whole=False)
    if opened is None or not opened.header.space:
        raise lost(task_id)
    return opened.header


async def _check_answerer(store: Store, task_id: str, answer: Opened) -> None:
    """Another peer must be entitled to the task. This peer's own workers have checked for themselves."""
    task = await header_of(store, task_id)
    verdict = await store.final_verdict(answer.writer, TAKE, task.space)
    meant = task.to in (None, answer.writer, answer.header.agent)
    if not (verdict.allowed and meant):
        reason = verdict.reason if meant else f"the task is for {task.to}, and {answer.writer} answered"
        raise EntryRejected(f"The result of task {task_id} was rejected: {reason}.")


async def checked(store: Store, task_id: str, outputs: Sequence[Opened | None]) -> Answer:
    """The answer, if these are all of the outputs that a peer signed for this task."""
    whole = [each for each in outputs if each is not None]
    if not whole or len(whole) < len(outputs):
        raise lost(task_id)
    for index, each in enumerate(whole):
        if each.header.answers != task_id or (each.header.part or (0, 1)) != (index, len(whole)):
            raise EntryRejected(f"The result of task {task_id} was rejected: it is not that task's answer.")
    for each in {each.writer: each for each in whole if each.peer != store.keyring.peer}.values():
        await _check_answerer(store, task_id, each)
    return Answer(whole)


async def answer_of(store: Store, task_id: str, record: Record) -> Answer:
    if record.answer:
        return await checked(store, task_id, [await store.open(record.answers[0], record.answer)])
    return await checked(store, task_id, await store.load(record.answers))


async def outcome_of(store: Store, task_id: str, record: Record | None) -> Answer | TaskError:
    """The answer of a task that has ended, or the error that its caller gets."""
    if record is None:
        return lost(task_id)
    if record.state == "done":
        return await answer_of(store, task_id, record)
    if record.state == "cancelled":
        return TaskCancelled(f"Task {task_id} was cancelled.", task_id)
    if record.state == "expired":
        return TaskExpired(f"Task {task_id} expired: its lease ran out before an agent finished it.", task_id)
    failure = await failure_of(store, task_id, record)
    message = f"Task {task_id} failed on attempt {record.attempt}, in {record.agent}: {failure.reason}"
    error = TaskFailed(message, task_id, failure.reason, failure.traceback)
    error.public_reason = failure.public
    return error

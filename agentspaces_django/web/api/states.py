"""A task as its caller sees it, now or after a wait."""

import time
from contextlib import ExitStack
from typing import Any

from django.db import connections
from rest_framework.exceptions import NotFound

from ...exceptions import EntryRejected, InvalidInput, TaskFailed
from ...group import connect
from ...space.envelope import Header
from ...space.faces import BLOCKING, block
from ...space.payloads import dump, parse_for_display
from ...space.store import OPEN_STATES, Record
from ...tasks.outcomes import Answer, header_of, outcome_of, records
from ...tasks.task import Status, Task
from ...tasks.waiting import RECHECK


def release_connections() -> None:
    """Closes this thread's database connections before a wait. They reopen on the next query."""
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.close()


def header(task_id: str) -> Header:
    try:
        return block(header_of(block(connect(BLOCKING)), Task(task_id).id))
    except (InvalidInput, EntryRejected):
        raise NotFound from None


def _record(task_id: str, wait: float) -> Record:
    """Unlike `Task.result`, this gives back the connection that each refresh of the rules opens."""
    alarm, deadline = BLOCKING.alarm(), time.monotonic() + wait
    with ExitStack() as stack:
        if wait:
            listener = block(connect(BLOCKING)).listener
            listener.on(f"end:{task_id}", alarm.set)
            stack.callback(listener.off, f"end:{task_id}", alarm.set)
        while record := block(records(block(connect(BLOCKING)), [task_id], watch=wait > 0))[task_id]:
            if record.state not in OPEN_STATES or (left := deadline - time.monotonic()) <= 0:
                return record
            release_connections()
            block(alarm.wait(min(left, RECHECK)))
    raise NotFound


def describe(task_id: str, wait: float = 0) -> dict[str, Any]:
    """Its id, status and result, and the public reason if it failed."""
    record = _record(task_id, wait)
    status = Status.QUEUED if record.state == "delayed" else Status(record.state)
    state: dict[str, Any] = {"id": task_id, "status": status, "result": None}
    if status in (Status.DONE, Status.FAILED):
        outcome = block(outcome_of(block(connect(BLOCKING)), task_id, record))
        if isinstance(outcome, Answer):
            state["result"] = parse_for_display(outcome.json())
        elif isinstance(outcome, TaskFailed):
            state["reason"] = parse_for_display(dump(outcome.public_reason))
    return state

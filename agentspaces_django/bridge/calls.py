"""A fleet call as a Celery task.

The task runs twice under one id, as a retried task does. The first run submits, leaves a sequel, and ends
with no result. The sequel sends the second, which returns the answer or raises. So it is Celery's own
machinery that carries on with chains, chords and errbacks.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Unpack

from celery import shared_task
from celery.exceptions import Ignore, Reject
from celery.utils.time import get_exponential_backoff_interval

from ..exceptions import InvalidInput, NotSent, TaskError, Undecided, choices

if TYPE_CHECKING:
    from celery import Task as CeleryTask
    from celery.canvas import Signature
    from celery.result import AsyncResult

    from ..tasks.sending import Options
    from ..tasks.task import Task

LONGEST_BACKOFF = 30


def _runs_in_place(task: CeleryTask[..., Any]) -> bool:
    return bool(task.request.is_eager or task.request.called_directly)


@contextmanager
def _retrying(task: CeleryTask[..., Any]) -> Iterator[None]:
    """`autoretry_for` will not do: in place it recurses, and it drops a retry that the broker refuses."""
    try:
        yield
    except (NotSent, Undecided) as error:
        if _runs_in_place(task):
            raise
        delay = get_exponential_backoff_interval(1, task.request.retries, LONGEST_BACKOFF, full_jitter=True)
        try:
            raise task.retry(exc=error, countdown=delay)
        except Reject as refused:  # The broker is often the very Redis that is down or full.
            raise Reject(error, requeue=True) from refused


@shared_task(
    name="agentspaces.call",
    bind=True,
    acks_late=True,
    reject_on_worker_lost=True,
    max_retries=None,
    throws=(TaskError,),
)
def call(self: CeleryTask[..., Any], *previous: Any, ended: str | None = None, **said: Any) -> Any:
    """Submits a fleet task, and gives its result as JSON data."""
    from ..space.faces import BLOCKING, block
    from . import sequels, submitting

    with _retrying(self):
        if ended:
            return block(submitting.result(BLOCKING, ended))
        draft = block(submitting.submit(BLOCKING, self.request.id, previous, **said))
        if _runs_in_place(self):
            return block(submitting.result(BLOCKING, draft.header.id))
        # `expires` was a limit on when the call may start.
        second = self.signature_from_request(self.request, (), {"ended": draft.header.id}, expires=None)
        block(sequels.leave(BLOCKING, draft.header, second))
    raise Ignore


def signature(entry: object = None, *, into: str | None = None, **options: Unpack[Options]) -> Signature[Any]:
    """A fleet call for `chain`, `group`, `chord` or beat. It holds no pool slot while the agent works.

    Without `entry`, the input is the result of the step before. With `into`, that result becomes this
    field of the input, and `entry` may be a dict of the others. `options` are those of `fleet.submit`.
    """
    known = ("space", "to", "type", "key", "owner", "tags", "lease")
    for name in options.keys() - known:
        raise TypeError(f"There is no option {name!r}. {choices(name, known)} Celery's own go in .set().")
    said: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if "owner" in said:
        from ..tasks.sending import owner_id

        said["owner"] = owner_id(said["owner"])
    if isinstance(said.get("lease"), timedelta):
        said["lease"] = said["lease"].total_seconds()
    if entry is None or isinstance(entry, dict):
        if not (said.get("to") or said.get("type")):
            raise InvalidInput("Say who takes this input, with to= or type=, or give an entry.")
        said |= {name: value for name, value in (("input", entry), ("into", into)) if value is not None}
    elif into is not None:
        raise InvalidInput(
            f"into={into!r} completes a dict. Give the other fields as one, with to= or type=."
        )
    else:
        from ..agents.returns import encode_entry

        encoded = encode_entry(entry)
        if said.setdefault("type", encoded.type) != encoded.type:
            raise InvalidInput(f"type={said['type']!r} is not the type of this entry, {encoded.type}.")
        said["encoded"] = [encoded.payload.decode(), encoded.tags]
    return call.signature((), said, immutable=entry is not None and into is None)


def task_of(result: AsyncResult[Any] | str) -> Task:
    """The fleet task behind the Celery result, or task id, of a signature that has no `key`."""
    from ..space.faces import BLOCKING, block
    from ..tasks.task import Task
    from . import submitting

    return Task(block(submitting.task_id(BLOCKING, result if isinstance(result, str) else result.id)))

"""Every error the fleet raises, and the ones that handlers and tools raise to steer it."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from difflib import get_close_matches


class FleetError(Exception):
    """The root of the hierarchy."""


class Misconfigured(FleetError):
    """Settings, declarations, keys or Redis are set up in a way that cannot work."""


class InvalidInput(FleetError, ValueError):
    """An entry, name, filter or duration was refused. Nothing was written."""


class KeyConflict(InvalidInput):
    """A task key was used again with different input."""


class BallotRefused(InvalidInput):
    """A ballot came after the vote was over, or its voter had already cast one."""


class NotSent(FleetError):
    """Redis did not accept a write. After `submit_many`, `sent` has the ids of the tasks it did accept."""

    sent: Sequence[str] = ()


class RedisUnavailable(NotSent):
    """Redis did not answer."""


class NotReplicated(RedisUnavailable):
    """Too few replicas acknowledged a write in time. It may take effect, or be lost in a failover."""


class SpaceFull(NotSent):
    """Redis is nearly out of memory, so it accepts no new entries."""


class NotPermitted(FleetError):
    """The caller may not do that."""


class AwaitingApproval(NotPermitted):
    """This peer has a key of its own, which no one has approved yet."""


class Undecided(FleetError):
    """The authorizer failed, so it is not known whether something is permitted."""


class EntryRejected(FleetError):
    """Something read from Redis is not what a trusted peer wrote there."""


class LeaseLost(FleetError):
    """This take is over: its lease ran out, its task was cancelled, or it was already settled."""

    def __init__(self, message: str, task_id: str = "") -> None:
        super().__init__(message)
        self.task_id = task_id


class NotCommitted(FleetError):
    """A task was awaited inside the transaction that has yet to send it."""


class TaskError(FleetError):
    """A task gave no result. `task_id` names it."""

    def __init__(self, message: str, task_id: str = "") -> None:
        super().__init__(message)
        self.task_id = task_id


class TaskFailed(TaskError):
    """The task ran out of attempts or was failed for good, and is now a dead letter."""

    public_reason = ""  # Safe to show the task's owner: it leaves out an exception's message.

    def __init__(self, message: str, task_id: str = "", reason: str = "", traceback: str = "") -> None:
        super().__init__(message, task_id)
        self.reason = reason
        self.traceback = traceback


class TaskTimeout(TaskError, TimeoutError):
    """The wait ended before the task did. The task carries on."""


class TaskCancelled(TaskError):
    """The task was cancelled."""


class TaskExpired(TaskError):
    """The task's write lease ran out before an agent finished it."""


class TaskLost(TaskError):
    """Redis holds no such task."""


class ResultRejected(TaskError, EntryRejected):
    """The task's result was altered, or comes from someone who may not give it."""


class ModelError(FleetError):
    """The model gave no usable answer."""


class StreamRestarted(FleetError):
    """The server of a streamed model call died. `partial` is the text that had arrived."""

    def __init__(self, message: str, partial: str = "") -> None:
        super().__init__(message)
        self.partial = partial


class BudgetExceeded(FleetError):
    """A model call does not fit in a budget, or has waited too long for its provider's RPM or TPM.

    `retry_after` is the seconds until it may fit, or None if waiting will not help.
    """

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ToolError(FleetError):
    """Raise it in a tool to answer the model with this message."""


class Fail(FleetError):
    """Raise it in a handler to fail the task at once. The task's owner sees the reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Retry(FleetError):
    """Raise it in a handler to spend this attempt and run again `after` a delay."""

    def __init__(self, after: float | str | timedelta | None = None) -> None:
        super().__init__("the handler asked to run again")
        self.after = after


def lease_lost(entry_id: str, why: str) -> LeaseLost:
    if why == "cancelled":
        return LeaseLost(f"Task {entry_id} was cancelled.", entry_id)
    return LeaseLost(
        f"The take of {entry_id} is over: its lease ran out, or it was completed or released.", entry_id
    )


def choices(wrong: object, known: Iterable[str]) -> str:
    """The sentence that ends an error about an unknown name."""
    names = sorted(known)
    if close := get_close_matches(str(wrong), names, n=1):
        return f"Did you mean {close[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."

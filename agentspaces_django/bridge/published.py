"""Runs a published Celery task on a handler's thread."""

import inspect
import socket
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from celery import exceptions, states
from celery.app.trace import build_tracer
from celery.utils.time import maybe_make_aware
from pydantic import ValidationError

from ..agents.declarations import Declaration
from ..agents.handlers import Handler, Site
from ..exceptions import BudgetExceeded, Fail, LeaseLost, RedisUnavailable, Retry, Undecided
from ..runtime.attempt import Attempt
from ..space.entries import EntryType, describe
from ..space.names import check_name
from ..space.takes import Outcome
from ..tools.functions import Signature

# The task may use the fleet, and these say what is to become of its take.
_FOR_THE_FLEET = (Fail, Retry, LeaseLost, RedisUnavailable, Undecided, BudgetExceeded)


class Arguments(EntryType):
    """The entry type whose fields are one task's parameters."""

    def __init__(self, agent: str, signature: Signature) -> None:
        self.cls, self.name, self.schema = Arguments, check_name(agent, "type"), signature.schema


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskHandler(Handler):
    task: Any
    signature: Signature

    @cached_property
    def _tracer(self) -> Callable[..., Any]:
        """`Task.apply` will not do: it runs a retry at once, whatever its countdown."""
        task = self.task.app.tasks[self.task.name]
        return build_tracer(task.name, task, eager=True, app=task.app)

    async def handle(self, attempt: Attempt) -> Outcome:
        try:
            args, kwargs = self.signature.bind(attempt.payload())
        except ValidationError as error:
            raise Fail(f"The arguments are not valid: {describe(error)}") from None
        take = attempt.take
        request = {
            "id": take.id,
            "task": self.task.name,
            "retries": take.attempt - 1,
            "hostname": socket.gethostname(),
            "is_eager": True,
            "delivery_info": {"is_eager": True},
        }
        traced = self._tracer(take.id, tuple(args), kwargs, request)
        if traced.info is None:
            return attempt.complete(traced.retval)
        if traced.info.state == states.IGNORED:
            return attempt.complete(None)
        raised = traced.info.retval
        if isinstance(raised, _FOR_THE_FLEET):
            raise raised
        if isinstance(raised, exceptions.Retry):
            raise Retry(self._delay(raised.when)) from raised.exc
        # Celery runs a task again only if it asks, and it may not be safe otherwise.
        raise Fail(f"{self.task.name} raised {type(raised).__name__}.") from raised

    def _delay(self, when: Any) -> Any:
        if isinstance(when, datetime):
            return max((maybe_make_aware(when) - self.task.app.now()).total_seconds(), 0)
        return when


@dataclass(frozen=True, kw_only=True)
class Published(Declaration):
    def handler(self, site: Site) -> Handler:
        task = site.cls.task  # type: ignore[attr-defined]
        parameters = [
            each
            for each in inspect.signature(task.run).parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        signature = Signature(task.run, parameters, f"task {task.name}")
        takes = Arguments(site.agent.partition("/")[2], signature)
        return site.build(TaskHandler, self, takes, task=task, signature=signature)

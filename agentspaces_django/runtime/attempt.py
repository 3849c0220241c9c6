"""One run of a handler, from the entry's JSON to the outcome that is reported."""

import asyncio
import inspect
import logging
import random
import traceback
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async

from .. import signals, spans
from ..agents.handlers import Handler
from ..agents.registry import Agent
from ..agents.returns import outputs
from ..durations import seconds
from ..exceptions import (
    BudgetExceeded,
    Fail,
    InvalidInput,
    LeaseLost,
    NotPermitted,
    RedisUnavailable,
    Retry,
    Undecided,
)
from ..group import connect
from ..space.faces import AWAITING, BLOCKING, block
from ..space.store import Store
from ..space.takes import Completion, Failure, Outcome, Release
from ..space.verdicts import WRITE, UnknownContentKey
from ..trust.problems import report
from . import database
from .take import Take, running

logger = logging.getLogger(__name__)

FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 60.0


async def result_space_of(store: Store, handler: Handler) -> str | None:
    """An agent that may take but not write still answers its caller."""
    if not handler.result_space:
        return None
    verdict = await store.verdict(handler.lane.agent, WRITE, handler.result_space)
    if not verdict.allowed and handler.outputs:
        report(f"What {handler.lane.name} returns reaches only its caller, as {verdict.reason}")
    return handler.result_space if verdict.allowed else None


def _budget_behind(error: BaseException | None) -> BudgetExceeded | None:
    """Frameworks wrap what a client raises. A handler's own Fail or Retry stands."""
    for _ in range(10):
        if error is None or isinstance(error, BudgetExceeded | Fail | Retry):
            break
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return error if isinstance(error, BudgetExceeded) else None


class Attempt:
    def __init__(
        self, agent: Agent, handler: Handler, take: Take, payload: bytes, result_space: str | None
    ) -> None:
        self.take = take
        self.task: asyncio.Task[None] | None = None
        self._agent = agent
        self._handler = handler
        self._payload = payload
        self.result_space = result_space
        self.face = AWAITING if handler.is_async else BLOCKING
        self.before: Completion | None = None  # That of the element ahead of it in a reducer's run.

    def run(self) -> Outcome:
        """Runs a `def` handler."""
        try:
            try:
                database.refresh()
                return block(self._start())
            finally:
                database.refresh()
        except BaseException as error:
            return self._release(error)

    async def arun(self) -> Outcome:
        """Runs an `async def` handler. Like an ASGI request, it gets a thread of its own for the ORM."""
        try:
            async with ThreadSensitiveContext():
                try:
                    if self._agent.instance is None:
                        await sync_to_async(self._agent.instantiate)()
                    return await self._start()
                finally:
                    if database.has_thread():
                        await sync_to_async(database.close)()
        except BaseException as error:
            return self._release(error)

    async def _start(self) -> Outcome:
        running.set(self.take)
        if signals.take_started.receivers:
            signals.take_started.send(Take, take=self.take)
        with spans.tracer.attempt(self.take):
            outcome = await self._handler.handle(self)
        if isinstance(outcome, Completion) and not outcome.outputs[-1].header.answers:
            try:
                await (await connect(self.face)).require_for_acts(self.take.agent, outcome.outputs)
            except NotPermitted as error:
                raise Fail(f"The result of {self._handler.lane.name} was refused. {error}") from error
        return outcome

    def payload(self) -> bytes:
        """The entry's JSON. It is given once, so that a long attempt does not keep it."""
        payload, self._payload = self._payload, b""
        return payload

    async def call(self, *arguments: Any, **named: Any) -> Any:
        """Calls the agent's method."""
        instance = self._agent.instance
        if instance is None:
            instance = self._agent.instantiate()
        returned = getattr(instance, self._handler.lane.method)(*arguments, **named)
        if self._handler.is_async:
            returned = await returned
        if inspect.iscoroutine(returned):
            returned.close()
            name = self._handler.lane.name
            raise Fail(f"{name} returned a coroutine. Await it, in a handler that is async def.")
        return returned

    def complete(self, returned: object) -> Completion:
        """The outcome that commits `returned`."""
        handler, take = self._handler, self.take
        try:
            drafts = outputs(
                returned,
                take.claim,
                take.header,
                handler.lane,
                self.result_space,
                take.keyring,
                own_output=handler.own_output,
            )
        except InvalidInput as error:
            raise Fail(f"The result of {handler.lane.name} was refused. {error}") from error
        return Completion(take.claim, drafts)

    def _release(self, error: BaseException) -> Release:
        take = self.take
        # Redis may refuse a write before the news of the loss has arrived.
        if take.over or (isinstance(error, LeaseLost) and error.task_id == take.id):
            return Release(take.claim, "return")
        if isinstance(
            error, RedisUnavailable | Undecided | UnknownContentKey
        ):  # That is no fault of the task's.
            logger.warning("%r is given back: %s", take, error)
            return Release(take.claim, "return", FIRST_BACKOFF)
        if (refusal := _budget_behind(error)) and refusal.retry_after is not None:
            logger.warning("%r is parked: %s", take, refusal)
            why = Failure(str(refusal), "it waits for a budget")
            return Release(take.claim, "park", 0, why, parked_for=max(refusal.retry_after, 0.1))
        delay = min(FIRST_BACKOFF * 2 ** min(take.attempt - 1, 16), LONGEST_BACKOFF) * random.uniform(0.5, 1)
        if isinstance(error, Retry) and error.after is not None:
            try:
                delay = seconds(error.after, "after", allow_zero=True)
            except InvalidInput as bad_delay:
                error = bad_delay
        signals.take_failed.send_robust(Take, take=take, error=error)
        trace, forget = "".join(traceback.format_exception(error)), take.journal.to_ask_afresh()
        if refusal:
            logger.warning("%r failed for good: %s", take, refusal)
            why = Failure(str(refusal), "a budget refused one of its model calls", trace)
            return Release(take.claim, "fail", 0, why)
        if isinstance(error, Fail):
            logger.warning("%r failed for good: %s", take, error.reason)
            return Release(
                take.claim, "fail", 0, Failure(str(error.reason), str(error.reason), trace), forget
            )
        logger.log(
            logging.INFO if isinstance(error, Retry) else logging.ERROR, "%r raised", take, exc_info=error
        )
        reason = "".join(traceback.format_exception_only(error)).strip()
        return Release(
            take.claim, "retry", delay, Failure(reason, f"it raised {type(error).__name__}", trace), forget
        )

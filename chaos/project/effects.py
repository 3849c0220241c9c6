"""The steps and tools of the agents, which leave marks in the trail."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from agentspaces_django import current_take

from .. import trail
from ..trail import Mark
from .entries import Receipt

DURATION = 0.08


@dataclass
class Run:
    job: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    values: dict[str, str] = field(default_factory=dict)

    def handed(self, step: str, value: str) -> str:
        trail.write(Mark("handed", self.job, self.id, step, value))
        self.values[step] = value
        return value

    def label(self, step: str) -> dict[str, str]:
        """A request's `metadata`, which the journal ignores when it compares requests."""
        return {"job": self.job, "run": self.id, "step": step}

    def receipt(self) -> Receipt:
        return Receipt(name=self.job, run=self.id, values=self.values)


_run: ContextVar[Run] = ContextVar("chaos_run")


@contextmanager
def running(job: str) -> Iterator[Run]:
    run, take = Run(job), current_take()
    _run.set(run)
    trail.write(Mark("began", job, run.id, key=take.id, attempt=take.attempt))
    try:
        yield run
    except BaseException as error:
        trail.write(Mark("raised", job, run.id, value=type(error).__name__))
        raise


def _start(step: str) -> str:
    run, value = _run.get(), secrets.token_hex(6)
    trail.write(Mark("call", run.job, run.id, step, value, current_take().idempotency_key))
    return value


def act(step: str, after: str) -> str:
    value = _start(step)
    time.sleep(DURATION)
    return value


async def aact(step: str, after: str) -> str:
    value = _start(step)
    await asyncio.sleep(DURATION)
    return value


def look_up(ticket: str) -> str:
    """Looks a ticket up."""
    return act("tools.look_up", _run.get().handed("chat.calls", ticket))


async def notify(ticket: str) -> str:
    """Tells someone of a ticket."""
    return await aact("tools.notify", _run.get().handed("chat.calls", ticket))

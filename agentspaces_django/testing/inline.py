"""Runs agents on the real space, but on a test's thread, and so on its database connection."""

import contextvars
import os
import queue
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings as django_settings
from django.test import override_settings

from .. import signals
from ..agents.cards import card_of
from ..agents.directory import publish
from ..agents.registry import Agent, Handler, Registry, registry
from ..conf import settings
from ..exceptions import EntryRejected, InvalidInput, Misconfigured
from ..group import Group, connect, prepare
from ..journal.journal import scope
from ..runtime import transactions
from ..runtime.attempt import Attempt
from ..runtime.reporter import Outcome, Reporter
from ..runtime.slots import Slots
from ..runtime.take import Take
from ..space import takes
from ..space.faces import AWAITING, BLOCKING, Alarm, block
from ..space.hub import hub, on_hub
from ..space.lanes import Claim
from .model import ScriptedModel

MOST_RUNS = 10_000


class Crash(BaseException):
    """Unwinds a handler whose process is supposed to have died."""


class FleetTest:
    def __init__(self, model: ScriptedModel) -> None:
        self.model = model
        self._thread = threading.get_ident()
        self._group: Group | None = None
        self._registry: Registry | None = None
        self._running: dict[Claim, tuple[Take, queue.SimpleQueue[None]]] = {}
        self._crash: dict[str, int] = {}
        self._recorded: Counter[str] = Counter()
        self._runs = 0

    def drain(self) -> int:
        """Runs handlers until no task is left, retries included, and gives the number of attempts made."""
        before = self._runs
        while self._run_next():
            if self._runs - before > MOST_RUNS:
                raise AssertionError(f"Tasks still remain after {MOST_RUNS:,} attempts.")
        return self._runs - before

    def crash(self, *, after_model_calls: int = 0, after_tools: int = 0, after_steps: int = 0) -> None:
        """Kills, once, the handler that next brings one of these counts up to its number."""
        self._crash = {"model": after_model_calls, "tool": after_tools, "step": after_steps}
        self._recorded.clear()
        if not any(self._crash.values()):
            raise InvalidInput("Say when to crash: after_model_calls=, after_tools= or after_steps=.")

    def _on_recorded(self, take: Take, kind: str, **kwargs: Any) -> None:
        self._recorded[kind] += 1
        if self._recorded[kind] == self._crash.get(kind):
            self._crash = {}
            take.end("crashed")  # Whatever its `finally` blocks ask of the fleet is refused.
            raise Crash

    def join(self) -> None:
        """Makes the declared agents live. It is repeated when settings or declarations have changed."""
        store, group = block(connect(BLOCKING)), block(prepare(BLOCKING))
        if (self._group, self._registry) == (group, registry()):
            return
        if problems := registry().problems:
            raise Misconfigured("\n".join(problems))
        self._group, self._registry = group, registry()
        self._reporter = Reporter(
            group.awaiting, lambda outcome: self._end(outcome.claim, "settled"), self._end
        )
        deck = block(publish(store, [card_of(each) for each in registry().deployed()]))
        profile = {"node": "fleet_test", "node_id": "", "host": "", "pid": os.getpid(), "deck": deck}
        hub().soon(lambda: group.presence.describe(**profile))
        group.presence.start()
        wanted = {lane.agent for each in registry().deployed() for lane in card_of(each).lanes}
        deadline = time.monotonic() + 10
        while wanted != set(block(group.directory.view(store, fresh=True)).live.by_agent):
            if time.monotonic() > deadline:
                raise Misconfigured(f"The agents did not become live in Redis at {store.link.address}.")
            time.sleep(0.002)

    def _end(self, claim: Claim, why: str) -> None:
        if running := self._running.get(claim):
            running[0].end(running[0].over or why)
            running[1].put(None)

    def _run_next(self) -> bool:
        self.join()
        transactions.commit_in_test()
        store = block(connect(BLOCKING))
        for agent in registry().deployed():
            for handler in agent.handlers:
                more = True
                while more:
                    claims, more = block(handler.lane.claim(store, 1, handler.lease, handler.attempts))
                    for claim in claims:
                        self._runs += 1
                        contextvars.copy_context().run(self._run, agent, handler, claim)
                        return True
        return False

    def _run(self, agent: Agent, handler: Handler, claim: Claim) -> None:
        store = block(connect(BLOCKING))
        try:
            header, _, payload, _ = block(handler.lane.open(store, claim))
        except EntryRejected as error:
            block(takes.release(store, [takes.rejection(claim, error)]))
            return
        slots = Slots(1, lambda: None)
        take = Take(claim, header, handler.lane.agent, handler.lease, time.monotonic(), slots, self._reporter)
        _, reported = self._running[claim] = take, queue.SimpleQueue()
        scope.set(None)
        attempt = Attempt(agent, handler, take, payload)
        outcome: Outcome = async_to_sync(attempt.arun)() if handler.is_async else attempt.run()
        if take.over == "crashed":
            outcome = takes.Release(claim, "retry", 0, takes.Failure(*["the test made it crash"] * 2))
        else:
            transactions.commit_in_test()
        if isinstance(outcome, takes.Release):
            outcome = outcome._replace(delay=0)
        hub().soon(self._reporter.settle, outcome)
        reported.get()
        del self._running[claim]
        if take.over == "settled" and isinstance(outcome, takes.Completion):
            signals.take_completed.send_robust(Take, take=take)

    async def _work_meanwhile(self, blocking: bool) -> bool:
        """Whether a handler was run. Only the test's thread may run one."""
        if blocking:
            return self._run_here()
        return not on_hub() and await sync_to_async(self._run_here)()

    def _run_here(self) -> bool:
        return threading.get_ident() == self._thread and self._run_next()


class _WorkingAlarm:
    """With no worker to wait for, whoever waits for a task runs the handlers."""

    def __init__(self, test: FleetTest, alarm: Alarm, blocking: bool) -> None:
        self._test, self._alarm, self._blocking = test, alarm, blocking
        self.set = alarm.set

    async def wait(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        # A wake-up that is on its way must not be taken for a reason to run more.
        while not await self._alarm.wait(0.002):
            if time.monotonic() >= deadline:
                return False
            if not await self._test._work_meanwhile(self._blocking) and await self._alarm.wait(0.02):
                break
        return True


@contextmanager
def fleet_test(redis_url: str, model: ScriptedModel, *, live: bool = False) -> Iterator[FleetTest]:
    """Unless `live`, every provider is the scripted model."""
    own = {"REDIS_URL": redis_url, "GROUP": f"test-{secrets.token_hex(8)}", "AGENTS": None}
    providers = {
        name: {"BASE_URL": model.base_url, "MODELS": each.models, "MAX_RETRIES": each.max_retries}
        for name, each in settings().providers.items()
    }
    conf = {**getattr(django_settings, "AGENTSPACES", {}), **own}
    if not live:
        conf["PROVIDERS"] = providers or {"default": {"BASE_URL": model.base_url}}
    test, blocking, awaiting = FleetTest(model), BLOCKING.alarm, AWAITING.alarm
    with (
        override_settings(AGENTSPACES=conf),
        patch.object(BLOCKING, "alarm", lambda: _WorkingAlarm(test, blocking(), True)),
        patch.object(AWAITING, "alarm", lambda: _WorkingAlarm(test, awaiting(), False)),
    ):
        signals.step_recorded.connect(test._on_recorded)
        try:
            test.join()
            yield test
        finally:
            signals.step_recorded.disconnect(test._on_recorded)

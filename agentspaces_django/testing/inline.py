"""Runs agents on the real space, but on a test's thread, and so on its database connection."""

import asyncio
import contextvars
import os
import queue
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn
from unittest.mock import patch

from asgiref.sync import async_to_sync, sync_to_async
from django.db import transaction

from .. import signals
from ..agents.cards import card_of
from ..agents.directory import publish
from ..agents.handlers import Handler
from ..agents.registry import Agent, Registry, registry
from ..exceptions import EntryRejected, FleetError, InvalidInput, Misconfigured
from ..group import Group, connect, prepare
from ..journal.journal import scope
from ..llm import connections as provider_connections
from ..llm.calls import ModelCall
from ..runtime import transactions
from ..runtime.attempt import Attempt, result_space_of
from ..runtime.reporter import Reporter
from ..runtime.slots import Slots
from ..runtime.take import Take, current_take
from ..space import takes
from ..space.drafts import Draft
from ..space.faces import AWAITING, BLOCKING, block
from ..space.hub import hub, on_hub
from ..space.lanes import Claim
from ..space.presence import roster
from ..space.store import Store
from .alarms import PATIENCE, WorkingAlarm
from .atomics import as_in_a_worker, committing
from .isolation import isolated, receiving, redirecting
from .model import ScriptedModel

MOST_RUNS = 10_000


class Crash(BaseException):
    """Unwinds a handler whose process is supposed to have died."""


def _kill(take: Take) -> NoReturn:
    take.over = "crashed"  # Whatever its `finally` blocks ask of the fleet is refused.
    hub().soon(take.end, take.over)
    raise Crash


class _Run:
    def __init__(self, handler: Handler, take: Take) -> None:
        self.handler, self.take = handler, take
        self.error: BaseException | None = None
        self.reported: queue.SimpleQueue[str] = queue.SimpleQueue()


class FleetTest:
    def __init__(self, model: ScriptedModel) -> None:
        self.model = model
        self.errors: list[BaseException] = []  # What handlers have raised, in order.
        self._joining = threading.Lock()
        self._group: Group | None = None
        self._registry: Registry | None = None
        self._running: dict[tuple[str, str], _Run] = {}
        self._crash: dict[str, int] = {}
        self._recorded: Counter[str] = Counter()
        self._runs = 0

    def drain(self, *, time_out: bool = False) -> int:
        """Runs handlers until no task is left, retries included, and gives the number of attempts made.

        Joins settle and epochs fall quiet at once. With `time_out`, open joins and votes then time out.
        """
        before = self._runs
        while self._run_next() or (time_out and self._hurry(due=True)):
            if self._runs - before > MOST_RUNS:
                raise AssertionError(f"Tasks still remain after {MOST_RUNS:,} attempts.")
        return self._runs - before

    async def adrain(self, *, time_out: bool = False) -> int:
        return await sync_to_async(self.drain)(time_out=time_out)

    def crash(self, *, after_model_calls: int = 0, after_tools: int = 0, after_steps: int = 0) -> None:
        """Kills, once, the handler that next brings one of these counts up to its number."""
        counts = {"model": after_model_calls, "tool": after_tools, "step": after_steps}
        if not any(counts.values()) or not all(type(each) is int and each >= 0 for each in counts.values()):
            raise InvalidInput(
                "Say when to crash, with a count from 1: after_model_calls=, after_tools= or after_steps=. "
                "To crash in the middle of a tool or step, call crash_now() there."
            )
        self._crash = counts
        self._recorded.clear()

    def crash_now(self) -> NoReturn:
        """Kills the running handler where it stands. Call it from a mock, in the middle of a tool or step."""
        _kill(current_take())

    def join(self) -> None:
        """Makes the declared agents live. It is repeated when settings or declarations have changed."""
        with self._joining:
            group = block(prepare(BLOCKING))
            if self._group is group and self._registry is registry():
                return
            if problems := registry().problems:
                raise Misconfigured("\n".join(problems))
            store, cards = block(connect(BLOCKING)), [card_of(each) for each in registry().deployed()]
            deck = block(publish(store, cards))
            if self._group is not group:
                self._move_to(group)
            profile = {"node": "fleet_test", "node_id": "", "host": "", "pid": os.getpid(), "deck": deck}
            hub().soon(lambda: group.presence.describe(**profile, started=time.time()))
            group.presence.start()
            deadline = time.monotonic() + PATIENCE
            while not (group.listener.connected and deck in _decks_running(group)):
                if time.monotonic() > deadline:
                    raise Misconfigured(f"The agents did not become live in Redis at {store.link.address}.")
                time.sleep(0.002)
            block(group.directory.view(store, fresh=True))
            self._registry = registry()

    def _move_to(self, group: Group) -> None:
        """A change of settings has replaced this process's connections, and with them its identity."""
        if old := self._group:
            args = {"process": old.listener.process, "keep": group.blocking.keep}
            block(group.blocking.link.call("leave", args))
        self._group = group
        self._reporter = Reporter(group.awaiting, lambda outcome: self._end(outcome.claim, "ok"), self._end)
        group.listener.on("lost", self._hear_of_loss)

    def _hear_of_loss(self, note: Any) -> None:
        if note:
            entry_id, token, why = (each.decode() for each in note)
            self._end(Claim(entry_id, token, 0, b""), why)

    def _end(self, claim: Claim, why: str) -> None:
        if run := self._running.get((claim.id, claim.token)):
            run.take.end(run.take.over or ("settled" if why == "ok" else why))
            run.reported.put(why)

    def _on_recorded(self, take: Take, kind: str, **kwargs: Any) -> None:
        self._recorded[kind] += 1
        if self._recorded[kind] == self._crash.get(kind):
            self._crash = {}
            _kill(take)

    def _on_failed(self, take: Take, error: BaseException, **kwargs: Any) -> None:
        self.errors.append(error)
        if run := self._running.get((take.id, take.claim.token)):
            run.error = error

    def _run_next(self) -> bool:
        if asyncio._get_running_loop():
            raise FleetError(
                "Handlers cannot run while a blocking call holds up an event loop. "
                "Await its async twin: fleet_test.adrain(), fleet.acall(), task.aresult(), ..."
            )
        self.join()
        store, waiting = (
            block(connect(BLOCKING)),
            Counter(id(each.handler) for each in [*self._running.values()]),
        )
        handlers = []
        for agent in registry().deployed():
            for handler in agent.handlers:
                willing = not block(handler.lane.hindrance(store))
                block(handler.lane.stand(store, willing=willing))
                handlers += [(agent, handler)] * willing
        # A handler that waits runs the next on top of its own stack. So what it may wait for goes first.
        handlers.sort(key=lambda each: waiting[id(each[1])])
        for nested in (True, False) if waiting else (False,):
            for agent, handler in handlers:
                more = True
                while more:
                    claiming = handler.lane.claim(
                        store, 1, handler.lease, handler.attempts, nested_only=nested
                    )
                    claims, more = block(claiming)
                    for claim in claims:
                        self._runs += 1
                        contextvars.copy_context().run(self._run, agent, handler, claim)
                        return True
        return self._hurry(due=False)

    def _hurry(self, *, due: bool) -> bool:
        store = block(connect(BLOCKING))
        topics = [handler.lane.topic for agent in registry().deployed() for handler in agent.handlers]
        return bool(block(store.link.call("hurry", {"topics": topics, "due": due, "keep": store.keep})))

    def _run(self, agent: Agent, handler: Handler, claim: Claim) -> None:
        store = block(connect(BLOCKING))
        try:
            header, _, payload, _ = block(handler.lane.open(store, claim))
        except EntryRejected as error:
            block(takes.release(store, [takes.rejection(claim, error)]))
            return
        slots = Slots(1, lambda: None)
        take = Take(claim, header, handler.lane.agent, handler.lease, time.monotonic(), slots, self._reporter)
        run = self._running[claim.id, claim.token] = _Run(handler, take)
        try:
            scope.set(None)
            attempt = Attempt(agent, handler, take, payload, block(result_space_of(store, handler)))
            with as_in_a_worker():
                outcome = async_to_sync(attempt.arun)() if handler.is_async else attempt.run()
            self._settle(run, outcome)
        finally:
            del self._running[claim.id, claim.token]
        # Ctrl-C, pytest.fail() and a test's timeout are meant for the test, and not for another attempt.
        if run.error and not isinstance(run.error, Exception | SystemExit | asyncio.CancelledError):
            raise run.error

    def _settle(self, run: _Run, outcome: takes.Outcome) -> None:
        take = run.take
        if take.over == "crashed":
            outcome = takes.Release(take.claim, "retry", 0, takes.Failure(*["the test made it crash"] * 2))
        elif isinstance(outcome, takes.Release):
            outcome = outcome._replace(delay=0)
        self._reporter.stir(take)
        hub().soon(self._reporter.settle, outcome)
        if run.reported.get() != "ok":
            signals.take_lost.send_robust(Take, take=take)
        elif isinstance(outcome, takes.Completion):
            signals.take_completed.send_robust(Take, take=take)


def _decks_running(group: Group) -> list[str]:
    return [each.profile.get("deck", "") for each in block(roster(group.blocking)).processes]


@contextmanager
def fleet_test(
    redis_url: str, model: ScriptedModel, overrides: Any, *, live: bool = False
) -> Iterator[FleetTest]:
    """`overrides` is pytest-django's `settings`. Unless `live`, every provider is the scripted model."""
    test, blocking, awaiting = FleetTest(model), BLOCKING.alarm, AWAITING.alarm
    write = Store.write

    async def join_and_write(store: Store, drafts: list[Draft]) -> Sequence[str]:
        # A reaction hears nothing from before its agent first ran, and a test may have only just declared it.
        if test._registry is not registry() and not on_hub():
            await store.face.sync(test.join)
        return await write(store, drafts)

    with (
        isolated(redis_url, None if live else model.base_url, overrides),
        patch.object(BLOCKING, "alarm", lambda: WorkingAlarm(test._run_next, BLOCKING, blocking())),
        patch.object(AWAITING, "alarm", lambda: WorkingAlarm(test._run_next, AWAITING, awaiting())),
        patch.object(Store, "write", join_and_write),
        patch.object(transaction.Atomic, "__exit__", committing(transaction.Atomic.__exit__)),
        patch("agentspaces_django.tasks.waiting.OWN_WAIT", 0),  # No one else would run the handler meanwhile.
        # Tools stay on the handler's thread, and run in order, even in a test that has no transaction.
        patch.object(transactions, "_any", lambda: True),
        patch.object(ModelCall, "start", ModelCall.start if live else redirecting(ModelCall.start, model)),
        # Each run of an async handler has its own event loop, and a connection must not outlive that.
        patch.object(provider_connections, "MOST_IDLE", 0),
        receiving(signals.step_recorded, test._on_recorded),
        receiving(signals.take_failed, test._on_failed),
    ):
        test.join()
        yield test
    if test._crash:
        raise AssertionError(
            f"The crash that this test asked for never came. Handlers finished only {dict(test._recorded)}."
        )

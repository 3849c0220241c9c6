"""The fleet's part of one worker process."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from django.db import connections
from django.db.backends.signals import connection_created

from .. import signals
from ..agents.cards import card_of
from ..agents.directory import publish
from ..agents.registry import registry
from ..conf import settings
from ..exceptions import FleetError, RedisUnavailable
from ..group import Group, prepare
from ..space import events
from ..space.address import PATIENCE, TIMEOUT
from ..space.faces import AWAITING
from ..space.hub import hub
from ..trust.keys import policy_of
from . import conversation_records, database, outbox
from .forks import ForkGuard
from .ledger import Ledger
from .taker import Taker
from .watcher import Watcher

logger = logging.getLogger(__name__)

CHORE_INTERVAL = 2.0

T = TypeVar("T")

_querying = ForkGuard()


class Worker:
    def __init__(self, node: str, node_id: str, on_ready: Callable[[Group], None] | None = None) -> None:
        """`node` is the Celery worker's name. `node_id` tells apart workers that were given one name."""
        self._profile = {"node": node, "node_id": node_id, "host": socket.gethostname(), "pid": os.getpid()}
        self._node_id = node_id
        self._on_ready = on_ready
        self._agents = registry().deployed()
        self._deadline = float("inf")
        self._stopping = asyncio.Event()
        self._rejoin = asyncio.Event()
        self._revised = asyncio.Event()

    def start(self) -> None:
        """Returns at once: Celery kills a pool process that is slow to start."""
        connection_created.connect(database.track)
        self._ended = asyncio.run_coroutine_threadsafe(self._run(), hub().loop)

    def drain(self, timeout: float) -> None:
        """Takes no new work, and gives back whatever has not finished in `timeout`."""
        self._deadline = min(self._deadline, time.monotonic() + timeout)
        hub().soon(self._stopping.set)

    def join(self) -> None:
        """Waits for the drain to end."""
        try:
            self._ended.result(max(self._deadline - time.monotonic(), 0) + 2 * PATIENCE + TIMEOUT)
        except TimeoutError:
            logger.warning("The fleet did not stop in time; other workers will take over its tasks")

    async def _run(self) -> None:
        loading, stopping = (
            hub().spawn(_persist("load the fleet's keys", _load)),
            hub().spawn(self._stopping.wait()),
        )
        await asyncio.wait([loading, stopping], return_when=asyncio.FIRST_COMPLETED)
        if loading.cancel():
            return
        group = loading.result()
        store = group.awaiting
        ledger = Ledger(store)
        takers = [Taker(store, ledger, agent, each) for agent in self._agents for each in agent.handlers]
        store.listener.on("drain", self._hear_drain)

        def forgotten() -> None:
            ledger.audit()
            self._rejoin.set()
            for taker in takers:
                taker.forgotten()

        def rules_changed() -> None:
            self._rejoin.set()  # The cards may need a new signature.
            self._revised.set()
            for taker in takers:
                taker.stir()

        group.presence.on_forgotten = forgotten
        watcher = Watcher(store.keyring, lambda: hub().soon(rules_changed))
        if self._on_ready:
            self._on_ready(group)
        obeying = hub().spawn(self._obey_drains(group, takers))  # First, or a drained worker would claim.
        serving = hub().spawn(self._serve(group, takers))
        await self._stopping.wait()
        obeying.cancel()
        group.presence.describe(draining=True, stopping=True)
        await self._finish(ledger, takers)
        await _stop_claiming(takers)
        serving.cancel()
        watcher.stop()
        ledger.abandon()
        with suppress(RedisUnavailable):
            await group.presence.leave()

    def _hear_drain(self, note: Any) -> None:
        if note is not None:
            self.drain(note / 1000)

    async def _obey_drains(self, group: Group, takers: list[Taker]) -> None:
        """An operator's drain interrupts nothing, and can be undone."""
        was_drained = False
        while True:
            self._revised.clear()
            drained = self._node_id in policy_of(group.awaiting.keyring.trust).drained
            if drained != was_drained:
                was_drained = drained
                group.presence.describe(draining=drained)
                logger.info("The fleet %s", "is draining" if drained else "takes work again")
            _set_intake(takers, _intake_while_draining(takers) if drained else "all")
            with suppress(TimeoutError):
                async with asyncio.timeout(0.1 if drained else None):
                    await self._revised.wait()

    async def _serve(self, group: Group, takers: list[Taker]) -> None:
        self._profile |= {"started": time.time()}
        await _persist("join the fleet", lambda: self._join(group, takers))
        group.presence.start()
        names = [agent.name for agent in self._agents if not agent.built_in]
        logger.info("Fleet agents ready: %s", ", ".join(names) or "none")
        async with asyncio.TaskGroup() as tasks:
            for taker in takers:
                tasks.create_task(taker.run())
            tasks.create_task(self._stay_joined(group, takers))
            while True:
                await _persist("do the fleet's housekeeping", lambda: _chores(group))
                await asyncio.sleep(CHORE_INTERVAL)

    async def _join(self, group: Group, takers: list[Taker]) -> None:
        await group.awaiting.greet()
        deck = await publish(group.awaiting, [card_of(agent) for agent in self._agents])
        for taker in takers:
            await taker.stand()  # Whoever can see a bidder's card can count on its bid.
            taker.stir()  # A reaction may have got its cursor only now.
        group.presence.describe(deck=deck, **self._profile)

    async def _stay_joined(self, group: Group, takers: list[Taker]) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._rejoin.wait(), min(3600, settings().retention.lanes / 4))
            self._rejoin.clear()
            await _persist("rejoin the fleet", lambda: self._join(group, takers))

    async def _finish(self, ledger: Ledger, takers: list[Taker]) -> None:
        while True:
            _set_intake(takers, _intake_while_draining(takers))
            if not (ledger or any(taker.claiming for taker in takers)) or time.monotonic() >= self._deadline:
                return
            await asyncio.sleep(0.02)


def _intake_while_draining(takers: list[Taker]) -> str:
    return "children" if any(taker.slots.waiting for taker in takers) else "none"


async def _stop_claiming(takers: list[Taker]) -> None:
    """A claim that is still on its way could land after the process has left, and take work for no one."""
    _set_intake(takers, "none")
    deadline = time.monotonic() + PATIENCE
    while any(taker.claiming for taker in takers) and time.monotonic() < deadline:
        await asyncio.sleep(0.002)


def _set_intake(takers: list[Taker], intake: str) -> None:
    for taker in takers:
        if taker.intake != intake:
            taker.intake = intake
            taker.stir()


async def _load() -> Group:
    try:
        return await prepare(AWAITING)
    finally:
        await AWAITING.sync(connections.close_all)


async def _persist(purpose: str, work: Callable[[], Awaitable[T]]) -> T:
    reported = ""
    while True:
        try:
            return await work()
        except Exception as error:
            if str(error) != reported:
                reported = str(error)
                logger.error("Could not %s: %s", purpose, error, exc_info=not isinstance(error, FleetError))
            await asyncio.sleep(0.2 if isinstance(error, RedisUnavailable) else 1)


def _tend_database() -> None:
    with _querying:
        try:
            outbox.relay()
            if settings().memory.enabled:
                conversation_records.update()
            conversation_records.prune()
        finally:
            database.close()


async def _chores(group: Group) -> None:
    store = group.awaiting
    trees = await store.link.call("chores", {"interval": round(CHORE_INTERVAL * 900)}, persist=True)
    if trees is not None:
        for tree in trees:
            await events.compact(store, tree.decode())
        while await store.link.call("prune", {"keep": store.keep}):
            pass
        await asyncio.to_thread(_tend_database)
    await signals.chores_due.asend(Worker, group=group)

"""A process that holds work says that it lives, and helps to notice those that do not."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import msgpack

from ..exceptions import EntryRejected, RedisUnavailable
from .hub import hub
from .store import Store

logger = logging.getLogger(__name__)

BEAT_INTERVAL = 0.3

# After losing Redis, a process gives the others this long to come back before it judges them.
DOUBT = 10.0


class Process(NamedTuple):
    id: str
    profile: dict[str, Any]
    held: int


class Roster(NamedTuple):
    processes: list[Process]
    decks: dict[str, float]  # Seconds since each deck of cards last ran, newest first.


async def roster(store: Store) -> Roster:
    rows, decks = await store.link.call("roster", {})
    processes = []
    for process, sealed, held in rows:
        try:
            profile = msgpack.unpackb(store.keyring.decrypt(f"process:{process.decode()}", sealed))
            if not (
                isinstance(profile.get("started", 0), int | float)
                and isinstance(profile.get("deck", ""), str)
            ):
                raise EntryRejected("its profile is malformed")
        except (EntryRejected, ValueError, TypeError, AttributeError) as error:
            logger.warning("Ignored process %s: %s", process.decode(), error)
        else:
            processes.append(Process(process.decode(), profile, held))
    return Roster(processes, {deck.decode(): age / 1000 for deck, age in decks})


class Presence:
    """The heartbeat. `store` must have the awaiting face."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._profile: dict[str, Any] = {}
        self._published: dict[str, Any] | None = None
        self._task: asyncio.Task[None] | None = None
        self._stirred = asyncio.Event()
        self.on_forgotten: Callable[[], None] = lambda: None

    def start(self) -> None:
        if self._task is None:
            hub().soon(self._start)

    def describe(self, **profile: Any) -> None:
        """Changes what the roster says of this process. Call it on the hub."""
        self._profile = self._profile | profile
        self._stirred.set()

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def leave(self) -> None:
        """Stops, and gives back whatever this process holds without spending attempts."""
        self.stop()
        self._task, self._profile, self._published = None, {}, None  # The process may take work again.
        args = {"process": self._store.listener.process, "keep": self._store.keep}
        while await self._store.link.call("leave", args):
            pass

    def _start(self) -> None:
        if self._task is None:
            self._store.listener.on("connected", lambda _: self._stirred.set())
            self._task = hub().spawn(self._run())

    async def _run(self) -> None:
        while True:
            self._stirred.clear()
            try:
                while await self._beat():
                    pass
            except RedisUnavailable:
                pass  # The listener reports the outage.
            except Exception:
                logger.exception("The heartbeat failed")
            timer = hub().loop.call_later(BEAT_INTERVAL, self._stirred.set)
            await self._stirred.wait()
            timer.cancel()

    async def _beat(self) -> bool:
        listener, profile = self._store.listener, self._profile
        reap = listener.connected and time.monotonic() - listener.reconnected_at > DOUBT
        args = {"process": listener.process, "reap": reap, "keep": self._store.keep}
        if profile is not self._published:
            args["profile"] = self._store.keyring.encrypt(
                f"process:{listener.process}", msgpack.packb(profile)
            )
        known, more = await self._store.link.call("beat", args)
        forgotten = not known and self._published is not None
        self._published = None if forgotten else profile
        if forgotten:
            self.on_forgotten()
        return bool(more or forgotten)

"""The one subscription of a process. It carries every wake-up, and shows the group that the process lives."""

import asyncio
import logging
import math
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgpack
from redis.exceptions import RedisError

from .address import Address
from .faces import resolve
from .hub import hub
from .link import touch
from .pipe import Pipe, Reply, pack_command

logger = logging.getLogger(__name__)

Callback = Callable[[Any], None]

PING_INTERVAL = 5.0


class Listener:
    def __init__(self, address: Address) -> None:
        self.process = os.urandom(8).hex()
        self.connected = False
        self.reconnected_at = -math.inf
        self._address = address
        self._bells: dict[str, list[Callback]] = {}
        self._lock = threading.RLock()
        self._started = False
        self._task: asyncio.Task[None] | None = None
        self._pipe: Pipe | None = None
        address.on_move.append(self._follow)

    def on(self, bell: str, callback: Callback) -> None:
        """Calls `callback` on the hub with the bell's note, or with None if notes may have been missed."""
        with self._lock:
            self._bells.setdefault(bell, []).append(callback)
            if not self._started:
                self._started = True
                hub().soon(self._start)

    def off(self, bell: str, callback: Callback) -> None:
        with self._lock:
            callbacks = self._bells[bell]
            callbacks.remove(callback)
            if not callbacks:
                del self._bells[bell]

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    def disown(self) -> None:
        """In a forked child, lets go of the socket, which would otherwise make a dead parent look alive."""
        if self._pipe and self._pipe.socket is not None:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._pipe.socket, inheritable=False)

    def _follow(self) -> None:
        """A replica would go on delivering, but the primary would take this process for dead."""
        if pipe := self._pipe:
            hub().soon(pipe.close, ConnectionError("the primary has changed"))

    def _start(self) -> None:
        self._task = hub().spawn(self._stay_subscribed())

    def _ring(self, bell: str, note: object) -> None:
        for callback in tuple(self._bells.get(bell, ())):
            try:
                callback(note)
            except Exception:
                logger.exception("Ignored a malformed wake-up for %s", bell)

    async def _stay_subscribed(self) -> None:
        first = True
        while True:
            ended: asyncio.Future[Any] = hub().loop.create_future()
            pipe = self._pipe = Pipe(self._address, partial(self._receive, ended))
            try:
                await _ask(pipe, *touch(self._address, write=False))
                await _ask(pipe, "SSUBSCRIBE", self._address.channel(self.process))
                self.connected = True
                if not first:
                    self.reconnected_at = time.monotonic()
                    logger.warning("Reconnected to Redis at %s", self._address)
                for bell in list(self._bells):
                    self._ring(bell, None)
                while not (await asyncio.wait([ended], timeout=PING_INTERVAL))[0]:
                    await _ask(pipe, "PING")
                raise ConnectionError(ended.result())
            except (RedisError, OSError) as error:
                self._address.heed(error)
                if self.connected:
                    logger.warning(
                        "Lost Redis at %s (%s); reconnecting", self._address, str(error) or "no answer"
                    )
                else:
                    await asyncio.sleep(0.2)
            finally:
                self.connected, first = False, False
                pipe.close()

    def _receive(self, ended: asyncio.Future[Any], message: Any) -> None:
        if isinstance(message, Exception) or message[0] != b"smessage":
            resolve(ended, str(message))
            return
        try:
            for bell, *note in msgpack.unpackb(message[2], raw=True):
                self._ring(bell.decode(), note[0] if note else None)
        except (ValueError, TypeError, AttributeError):
            logger.warning("Ignored a malformed message from Redis")


def _ask(pipe: Pipe, *command: str | bytes) -> Reply:
    reply = hub().loop.create_future()
    pipe.send(pack_command(command), reply)
    return reply

"""Runs scripts on Redis. Every script is safe to send twice, so a lost reply is simply asked for again."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import urlsplit

import msgpack
import redis
import redis.asyncio
from redis import exceptions as errors

from ..exceptions import Misconfigured, RedisUnavailable
from .faces import AWAITING, BLOCKING, Face
from .hub import hub
from .scripts import script

# A call is given up when Redis has refused it for PATIENCE, or been silent for TIMEOUT.
PATIENCE = 2.0
TIMEOUT = 4.0
CONNECTIONS = 16

TRANSIENT = (
    errors.ConnectionError,
    errors.TimeoutError,
    errors.ReadOnlyError,
    errors.TryAgainError,
    errors.MasterDownError,
    OSError,
)


class Address:
    """Where a group lives."""

    def __init__(self, url: str, group: str) -> None:
        self.url = url
        # lua/includes/keys.lua builds every name from this prefix.
        self.prefix = f"as:{{{group}}}:"

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def channel(self, process: str) -> str:
        return f"{self.prefix}process:{process}"

    def connection(self) -> Any:
        return self._connection(redis.ConnectionPool, TIMEOUT)

    def async_connection(self) -> Any:
        # One timeout around a whole exchange is cheaper than the library's, which makes a task per write.
        return self._connection(redis.asyncio.ConnectionPool, None)

    def _connection(self, pool_class: Any, timeout: float | None) -> Any:
        pool = pool_class.from_url(
            self.url, protocol=2, socket_timeout=timeout, socket_connect_timeout=PATIENCE
        )
        return pool.connection_class(**pool.connection_kwargs)


class Link(ABC):
    face: Face

    def __init__(self, address: Address) -> None:
        self.address = address
        self._idle: list[Any] = []

    async def call(self, name: str, args: dict[str, Any], *, persist: bool = False) -> Any:
        """Runs a script with named arguments. With `persist`, it waits for Redis however long it takes."""
        source, sha = script(name)
        # Lua's MessagePack has no binary type, and its strings hold any bytes.
        packed = msgpack.packb(args, use_bin_type=False)
        resent, pause, started = b"0", 0.0, time.monotonic()
        while True:
            try:
                try:
                    return await self._send("EVALSHA", sha, b"1", self.address.prefix, packed, resent)
                except errors.NoScriptError:
                    return await self._send("EVAL", source, b"1", self.address.prefix, packed, resent)
            except (errors.AuthenticationError, errors.NoPermissionError) as error:
                raise Misconfigured(
                    f"Redis at {self.address} refused this user: {error} Check AGENTSPACES['REDIS_URL']."
                ) from error
            except (*TRANSIENT, errors.ResponseError) as error:
                if str(error).startswith(("DB index", "SELECT is not allowed")):
                    raise Misconfigured(
                        f"Redis at {self.address} has no such database. Correct AGENTSPACES['REDIS_URL']."
                    ) from error
                if not isinstance(error, TRANSIENT) and not str(error).startswith(("BUSY", "MISCONF")):
                    raise
                if not persist and time.monotonic() - started > PATIENCE:
                    raise RedisUnavailable(
                        f"Redis at {self.address} is unavailable ({str(error) or 'no answer in time'}). "
                        f"Start it, or correct AGENTSPACES['REDIS_URL']."
                    ) from error
            resent = b"1"
            await self.face.sleep(pause)
            pause = min(pause + 0.02, 0.2)

    @abstractmethod
    async def _send(self, *command: str | bytes) -> Any: ...


class BlockingLink(Link):
    face = BLOCKING

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._free = threading.Semaphore(CONNECTIONS)

    async def _send(self, *command: str | bytes) -> Any:
        if not self._free.acquire(timeout=TIMEOUT):
            raise TimeoutError
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self.address.connection()
        try:
            connection.send_command(*command)
            return connection.read_response()
        except BaseException as error:
            # An interrupt between the two steps would leave this reply for the next caller.
            if not isinstance(error, errors.NoScriptError):
                connection.disconnect()
            raise
        finally:
            self._idle.append(connection)
            self._free.release()

    def close(self) -> None:
        for connection in self._idle:
            connection.disconnect()


class AwaitingLink(Link):
    face = AWAITING

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._free = asyncio.Semaphore(CONNECTIONS)

    async def _send(self, *command: str | bytes) -> Any:
        if not hub().is_current():
            return await hub().run(self._send(*command))
        async with asyncio.timeout(TIMEOUT), self._free:
            connection = self._idle.pop() if self._idle else self.address.async_connection()
            try:
                await connection.send_command(*command)
                return await connection.read_response()
            except BaseException as error:
                if not isinstance(error, errors.NoScriptError):
                    await connection.disconnect(nowait=True)
                raise
            finally:
                self._idle.append(connection)

    async def close(self) -> None:
        for connection in self._idle:
            await connection.disconnect(nowait=True)

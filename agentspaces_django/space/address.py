"""Where a group lives, and how to connect to it."""

import asyncio
from collections.abc import Callable
from typing import Any

import redis
import redis.asyncio
from redis import exceptions as errors
from redis.connection import parse_url

from ..exceptions import Misconfigured
from ..redis_url import parse
from .primary import Primary

# A call is given up when Redis has refused it for PATIENCE, or been silent for TIMEOUT.
PATIENCE = 2.0
TIMEOUT = 4.0

# With no driver_info, redis-py sends no CLIENT SETINFO, which would cost a round trip and a permission.
_OPTIONS = {"protocol": 2, "driver_info": None}


class Address:
    def __init__(self, url: str, group: str) -> None:
        self.url = parse(url)
        # lua/includes/keys.lua builds every name from this prefix.
        self.prefix = f"as:{{{group}}}:"
        # Called, on any thread, when the open connections lead to a server that is no longer the primary.
        self.on_move: list[Callable[[], None]] = []
        self._primary: Primary | None = None
        if self.url.kind in ("sentinel", "cluster"):
            options = parse_url(self.url.at())  # type: ignore[no-untyped-call]
            for name in ("host", "port", "db", "connection_class"):
                options.pop(name, None)
            self._primary = Primary(self.url, self.prefix, options | _OPTIONS, self._moved)

    def __str__(self) -> str:
        return str(self.url)

    def channel(self, process: str) -> str:
        return f"{self.prefix}process:{process}"

    def mailbox(self, name: str) -> str:
        return f"{self.prefix}mailbox:{name}"

    def client(self) -> redis.Redis:
        """A redis-py client of the present primary, for commands that are not the group's scripts."""
        return redis.Redis.from_pool(self._blocking_pool())

    def connection(self) -> Any:
        """A redis-py connection, which connects on first use."""
        return _connection(self._blocking_pool())

    async def async_connection(self) -> Any:
        """A redis-py connection that has connected and logged in."""
        if self._primary:
            await asyncio.wrap_future(self._primary.asked())
        connection = _connection(self._pool(redis.asyncio.ConnectionPool, None))
        try:
            await connection.connect()
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        return connection

    def heed(self, error: Exception) -> None:
        """Learns from a failure where the next connection should go.

        ASK is not followed. It means that the group's keys are split between two servers, and a script on
        either would see only some of them. Calls wait for the MOVED that ends the migration.
        """
        if self._primary and isinstance(error, errors.MovedError) and error.host:
            self._primary.move((error.host, error.port))
        elif self._primary:
            self._primary.doubt()
        elif isinstance(error, errors.ReadOnlyError | errors.MasterDownError):
            self._moved()  # The host's name may lead to the new primary.

    def close(self) -> None:
        if self._primary:
            self._primary.close()

    def _moved(self) -> None:
        for callback in self.on_move:
            callback()

    def _blocking_pool(self) -> Any:
        if self._primary:
            self._primary.asked().result(TIMEOUT)
        return self._pool(redis.ConnectionPool, TIMEOUT)

    def _pool(self, pool_class: Any, timeout: float | None) -> Any:
        url = self.url.at(self._primary.node() if self._primary else None)
        return pool_class.from_url(url, socket_timeout=timeout, socket_connect_timeout=PATIENCE, **_OPTIONS)


def _connection(pool: Any) -> Any:
    return pool.connection_class(**pool.connection_kwargs)


def check_options(url: str) -> None:
    """Has redis-py look at the query of a URL, without connecting."""
    try:
        _connection(redis.ConnectionPool.from_url(parse(url).at()))
    except (TypeError, ValueError, errors.RedisError) as error:
        raise Misconfigured(
            f"AGENTSPACES['REDIS_URL'] has an option that redis-py refuses: {error}"
        ) from None

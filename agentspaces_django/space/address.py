"""Where a group lives, and how to connect to it."""

from typing import Any
from urllib.parse import urlsplit

import redis
import redis.asyncio

# A call is given up when Redis has refused it for PATIENCE, or been silent for TIMEOUT.
PATIENCE = 2.0
TIMEOUT = 4.0


class Address:
    def __init__(self, url: str, group: str) -> None:
        self.url = url
        # lua/includes/keys.lua builds every name from this prefix.
        self.prefix = f"as:{{{group}}}:"

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def channel(self, process: str) -> str:
        return f"{self.prefix}process:{process}"

    def mailbox(self, name: str) -> str:
        return f"{self.prefix}mailbox:{name}"

    def connection(self) -> Any:
        """A redis-py connection, which connects on first use."""
        return self._connection(redis.ConnectionPool, TIMEOUT)

    async def async_connection(self) -> Any:
        """A redis-py connection that has connected and logged in."""
        connection = self._connection(redis.asyncio.ConnectionPool, None)
        try:
            await connection.connect()
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        return connection

    def _connection(self, pool_class: Any, timeout: float | None) -> Any:
        pool = pool_class.from_url(
            self.url, protocol=2, socket_timeout=timeout, socket_connect_timeout=PATIENCE
        )
        return pool.connection_class(**pool.connection_kwargs)

"""One connection to Redis that carries any number of commands at once. It lives on the hub.

redis-py connects, and hiredis speaks the protocol. redis-py's own async commands take a connection each and
several turns of the event loop, which would be most of the cost of a task.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import hiredis
from redis._parsers import BaseParser
from redis.exceptions import ConnectionError as Disconnected
from redis.exceptions import InvalidResponse

from .address import TIMEOUT, Address
from .faces import resolve
from .hub import hub

Reply = asyncio.Future[Any]

pack_command: Callable[[tuple[str | bytes, ...]], bytes] = hiredis.pack_command  # type: ignore[assignment]


class Pipe(asyncio.Protocol):
    """It connects when it is made, and is never used again once it has failed."""

    def __init__(self, address: Address, on_push: Callable[[Any], None] | None = None) -> None:
        """`on_push` is given a subscription's messages, and at last the error that ended it."""
        self.error: Exception | None = None
        self.socket: int | None = None
        self._on_push = on_push
        self._reader = hiredis.Reader(protocolError=InvalidResponse, replyError=BaseParser.parse_error)
        self._replies: deque[Reply | None] = deque()
        self._unsent: list[bytes] = []
        self._transport: asyncio.Transport | None = None
        self._heard_at = time.monotonic()
        self._watchdog: asyncio.TimerHandle | None = None
        self._connecting = hub().spawn(self._connect(address))

    def send(self, commands: bytes, *replies: Reply | None) -> None:
        """Commands that are sent in one turn of the loop share a system call. None ignores a reply."""
        if self.error:
            for reply in filter(None, replies):
                resolve(reply, self.error)
            return
        if idle := not self._replies:
            self._heard_at = time.monotonic()
            self._watchdog = self._watchdog or hub().loop.call_later(TIMEOUT, self._watch)
        self._replies.extend(replies)
        self._unsent.append(commands)
        if idle:
            self._flush()
        elif len(self._unsent) == 1:
            hub().loop.call_soon(self._flush)

    def close(self, error: Exception | None = None) -> None:
        if self.error:
            return
        self.error, self.socket = error or Disconnected("The connection was closed."), None
        self._connecting.cancel()
        if self._transport:
            self._transport.abort()
        if self._watchdog:
            self._watchdog.cancel()
        for reply in filter(None, self._replies):
            resolve(reply, self.error)
        self._replies.clear()
        if self._on_push:
            self._on_push(self.error)

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        self._reader.feed(data)
        try:
            while (found := self._reader.gets()) is not False and not self.error:
                if self._on_push and isinstance(found, list) and found[0] in (b"smessage", b"sunsubscribe"):
                    self._on_push(found)
                elif not self._replies:  # Redis says why it is about to hang up.
                    raise Disconnected(str(found))
                elif reply := self._replies.popleft():
                    resolve(reply, found)
        except (InvalidResponse, Disconnected) as error:
            self.close(Disconnected(str(error)))

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(Disconnected(str(exc or "Connection closed by server.")))

    async def _connect(self, address: Address) -> None:
        try:
            connection = await address.async_connection()
        except Exception as error:
            hub().soon(self.close, error)
            return
        # The writer closes the socket when it is collected, and so would the connection if it kept that.
        self._writer, connection._writer = connection._writer, None
        transport = self._transport = self._writer.transport
        # With a socket_timeout in the URL, redis-py uses asyncio.wait_for, which can swallow a cancellation.
        if self.error or transport.is_closing():
            transport.abort()
            hub().soon(self.connection_lost, None)
            return
        transport.set_protocol(self)
        self.socket = transport.get_extra_info("socket").fileno()
        self._flush()

    def _flush(self) -> None:
        if self._transport and self._unsent and not self._transport.is_closing():
            self._transport.writelines(self._unsent)
            self._unsent = []

    def _watch(self, doubted: bool = False) -> None:
        left = self._heard_at + TIMEOUT - time.monotonic()
        if not self._replies:
            self._watchdog = None
        elif left <= 0 and doubted:
            self.close(TimeoutError())
        else:  # It may be this process that stood still, with the reply waiting to be read.
            self._watchdog = hub().loop.call_later(max(left, 0.05), self._watch, left <= 0)

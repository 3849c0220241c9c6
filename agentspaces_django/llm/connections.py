"""Connections to providers.

Each has a stock client to itself, which applies the proxy environment variables. So a call knows its socket
before the first byte of the reply, and another thread can hang it up. A connection belongs to one process
and one event loop, so an OpenAI object may be made at import time and used anywhere.
"""

import asyncio
import os
import socket
import ssl
import threading
from contextlib import suppress
from functools import cache
from typing import Any

import httpx2

from ..space.hub import inherited
from .served import FLEET_HOST, ServedConnection

MOST_IDLE = 256  # For each provider and event loop.

Loop = asyncio.AbstractEventLoop | None

_idle: dict[Loop, dict[str, list["Connection"]]] = {}
_lock = threading.Lock()


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Connection:
    def __init__(self, url: httpx2.URL, loop: Loop, home: list["Connection"]) -> None:
        client = (httpx2.AsyncClient if loop else httpx2.Client)(verify=_ssl_context())
        # Sending through the client itself would log each request a second time.
        self.transport: Any = client._transport_for_url(url)
        self._home = home
        self._stream: Any = None
        self._hung_up = False

    def trace(self, event: str, info: dict[str, Any]) -> None:
        """The `trace` extension of a request on this connection."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._stream = info["return_value"]
            if self._hung_up:
                self.hang_up()

    async def atrace(self, event: str, info: dict[str, Any]) -> None:
        self.trace(event, info)

    def hang_up(self) -> None:
        """Ends the exchange at once, for the provider and for the reader. Safe from any thread."""
        self._hung_up = True
        if self._stream:
            with suppress(OSError, AttributeError):  # It has closed already.
                own = self._stream.get_extra_info("socket")
                with socket.socket(fileno=os.dup(own.fileno())) as copy:
                    copy.shutdown(socket.SHUT_RDWR)

    def give_back(self) -> bool:
        """False if it is not wanted again, and should be closed."""
        if wanted := not self._hung_up and len(self._home) < MOST_IDLE:
            self._home.append(self)
        return wanted


def borrow(url: httpx2.URL, loop: Loop) -> Connection | ServedConnection:
    """A connection that no one else uses. Without a loop, it is a blocking one."""
    if url.host == FLEET_HOST:
        return ServedConnection()
    with _lock:
        if loop not in _idle:
            for closed in [each for each in _idle if each and each.is_closed()]:
                del _idle[closed]
        home = _idle.setdefault(loop, {}).setdefault(f"{url.scheme}://{url.host}:{url.port}", [])
        if home:
            return home.pop()
    return Connection(url, loop, home)


def _after_fork() -> None:
    global _idle, _lock
    inherited.append(_idle)
    _idle, _lock = {}, threading.Lock()


os.register_at_fork(after_in_child=_after_fork)

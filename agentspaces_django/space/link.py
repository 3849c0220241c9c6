"""Runs scripts on Redis. Every script is safe to send twice, so a lost reply is simply asked for again."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import msgpack
from redis import exceptions as errors

from ..exceptions import Misconfigured, RedisUnavailable
from .address import PATIENCE, TIMEOUT, Address
from .faces import AWAITING, BLOCKING, Face
from .hub import hub, on_hub
from .pipe import Pipe, Reply, pack_command
from .scripts import script

CONNECTIONS = 16

# Whoever expects news very soon waits for it at Redis, on a connection of its own, which saves a round trip.
LINGER = 0.5
MOST_LINGERING = 4

TRANSIENT = (
    errors.ConnectionError,
    errors.TimeoutError,
    errors.ReadOnlyError,
    errors.TryAgainError,
    errors.MasterDownError,
    OSError,
)


def _packed(args: dict[str, Any]) -> bytes:
    # Lua's MessagePack has no binary type, and its strings hold any bytes.
    packed: bytes = msgpack.packb(args, use_bin_type=False)
    return packed


class Link(ABC):
    face: Face

    def __init__(self, address: Address) -> None:
        self.address = address

    async def call(
        self, name: str, args: dict[str, Any], *, persist: bool = False, resent: bool = False
    ) -> Any:
        """Runs a script with named arguments. With `persist`, it waits for Redis however long it takes."""
        source, sha = script(name)
        packed, again, pause, started = _packed(args), b"1" if resent else b"0", 0.0, time.monotonic()
        while True:
            try:
                try:
                    return await self._send("EVALSHA", sha, b"1", self.address.prefix, packed, again)
                except errors.NoScriptError:
                    return await self._send("EVAL", source, b"1", self.address.prefix, packed, again)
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
            again = b"1"
            await self.face.sleep(pause)
            pause = min(pause + 0.02, 0.2)

    @abstractmethod
    async def _send(self, *command: str | bytes) -> Any: ...


class BlockingLink(Link):
    face = BLOCKING

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._idle: list[Any] = []
        self._free: SimpleQueue[None] = SimpleQueue()  # A semaphore, at a tenth of the cost of threading's.
        for _ in range(CONNECTIONS):
            self._free.put(None)

    def has_spare(self) -> bool:
        return self._free.qsize() > CONNECTIONS - MOST_LINGERING

    async def collect(self, mailbox: str, timeout: float) -> Any:
        """The note of a bell that rings in `mailbox` within `timeout`. It occupies a connection meanwhile."""
        with suppress(*TRANSIENT, errors.ResponseError, ValueError, TypeError, LookupError):
            found = await self._send("BLPOP", self.address.mailbox(mailbox), str(timeout))
            return msgpack.unpackb(found[1], raw=True)[0][1]
        return None

    async def _send(self, *command: str | bytes) -> Any:
        try:
            self._free.get(timeout=TIMEOUT)
        except Empty:
            raise TimeoutError from None
        connection = None
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self.address.connection()
            connection.send_packed_command([pack_command(command)], check_health=False)
            return connection.read_response()
        except BaseException as error:
            # An interrupt between the two steps would leave this reply for the next caller.
            if connection and not isinstance(error, errors.NoScriptError):
                connection.disconnect()
            raise
        finally:
            if connection:
                self._idle.append(connection)
            self._free.put(None)

    def close(self) -> None:
        for connection in self._idle:
            connection.disconnect()


class AwaitingLink(Link):
    face = AWAITING

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._pipe: Pipe | None = None
        self._spare: list[Pipe] = []
        self._lingering: set[Pipe] = set()

    def has_spare(self) -> bool:
        return len(self._lingering) < MOST_LINGERING

    async def call_when_woken(self, mailbox: str, name: str, args: dict[str, Any]) -> Any:
        """Has Redis run a script the moment that a bell rings in `mailbox`, or after LINGER. For the hub."""
        self._spare = [each for each in self._spare if not each.error]
        pipe = self._spare.pop() if self._spare else Pipe(self.address)
        reply, latest = hub().loop.create_future(), time.monotonic() + LINGER + 0.2
        command = "EVALSHA", script(name).sha, b"1", self.address.prefix, _packed(args), b"0"
        self._lingering.add(pipe)
        try:
            pipe.send(
                pack_command(("BLPOP", self.address.mailbox(mailbox), str(LINGER))) + pack_command(command),
                None,
                reply,
            )
            found = await reply
        except (errors.RedisError, OSError):
            pipe.close()
        except BaseException:
            pipe.close()
            raise
        else:
            self._spare.append(pipe)
            return found
        finally:
            self._lingering.discard(pipe)
        # Redis may not know that the connection broke, and must not run the first call after the second.
        await asyncio.sleep(latest - time.monotonic())
        return await self.call(name, args, persist=True, resent=True)

    async def _send(self, *command: str | bytes) -> Any:
        reply = asyncio.get_running_loop().create_future()
        if on_hub():
            self._submit(pack_command(command), reply)
        else:
            hub().soon(self._submit, pack_command(command), reply)
        try:
            return await reply
        except (errors.ReadOnlyError, errors.MasterDownError):  # The next connection may find the primary.
            hub().soon(self.close)
            raise

    def _submit(self, command: bytes, reply: Reply) -> None:
        if self._pipe is None or self._pipe.error:
            self._pipe = Pipe(self.address)
        self._pipe.send(command, reply)

    def close(self) -> None:
        """For the hub."""
        for pipe in filter(None, [self._pipe, *self._spare, *self._lingering]):
            pipe.close()
        self._spare = []

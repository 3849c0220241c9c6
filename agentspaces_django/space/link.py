"""Runs scripts on Redis. Every script is safe to send twice, so a lost reply is simply asked for again."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import msgpack
from redis import exceptions as errors

from ..exceptions import NotReplicated
from . import refusals
from .address import PATIENCE, TIMEOUT, Address
from .faces import AWAITING, BLOCKING, Face
from .hub import hub, on_hub
from .pipe import Pipe, Reply, pack_command
from .scripts import script

CONNECTIONS = 16

# Whoever expects news very soon waits for it at Redis, on a connection of its own, which saves a round trip.
LINGER = 0.5
MOST_LINGERING = 4

Command = tuple[str | bytes, ...]


class Acks(NamedTuple):
    """How many replicas must have a new entry before its writer is told so, and how soon."""

    replicas: int = 0
    timeout: float = 1.0


NO_ACKS = Acks()


def _packed(args: dict[str, Any]) -> bytes:
    # Lua's MessagePack has no binary type, and its strings hold any bytes.
    packed: bytes = msgpack.packb(args, use_bin_type=False)
    return packed


def touch(address: Address, *, write: bool) -> Command:
    return "EVAL", script("touch").source, b"1", address.prefix, _packed({"write": write}), b"0"


class Link(ABC):
    face: Face

    def __init__(self, address: Address, acks: Acks = NO_ACKS) -> None:
        self.address = address
        self.acks = acks

    async def call(
        self,
        name: str,
        args: dict[str, Any],
        *,
        persist: bool = False,
        resent: bool = False,
        acked: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> Any:
        """Runs a script with named arguments. With `persist`, it waits for Redis however long it takes.

        With `acked`, it also waits for the replicas that the settings ask for. `meanwhile`, which must not
        raise, may be called while Redis works.
        """
        source, sha = script(name)
        send: Callable[..., Awaitable[Any]] = (
            partial(self._send, meanwhile=meanwhile) if meanwhile else self._send
        )
        if acked and self.acks.replicas:
            send = self._send_acked
        packed, again, pause, started = _packed(args), b"1" if resent else b"0", 0.0, time.monotonic()
        while True:
            try:
                try:
                    return await send("EVALSHA", sha, b"1", self.address.prefix, packed, again)
                except errors.NoScriptError:
                    return await send("EVAL", source, b"1", self.address.prefix, packed, again)
            except (errors.RedisError, OSError) as error:
                refusals.raise_if_misconfigured(self.address, error)
                if not refusals.passes(error):
                    raise
                self.address.heed(error)
                if not persist and time.monotonic() - started > PATIENCE:
                    raise refusals.unavailable(self.address, error) from error
            again = b"1"
            await self.face.sleep(pause)
            pause = min(pause + 0.02, 0.2)

    async def _send_acked(self, *command: str | bytes) -> Any:
        # On another connection, WAIT might reach a new primary, and vouch for a write that the old one took.
        wanted, timeout = self.acks
        wait = "WAIT", str(wanted), str(round(timeout * 1000))
        reply, _, acked = await self._send_apart(command, touch(self.address, write=True), wait)
        if acked < wanted:
            raise NotReplicated(
                f"Redis at {self.address} took the write, but only {acked} of the {wanted} replicas that "
                f"AGENTSPACES['REPLICATION']['ACKS'] asks for had it within {timeout:g} s. It may run, or be "
                f"lost in a failover. Restore the replicas. A submit that has a key= is safe to repeat."
            )
        return reply

    @abstractmethod
    async def _send(self, *command: str | bytes, meanwhile: Callable[[], None] | None = None) -> Any: ...

    @abstractmethod
    async def _send_apart(self, *commands: Command) -> list[Any]:
        """Sends commands together, on a connection where they may block without holding others up."""


class BlockingLink(Link):
    face = BLOCKING

    def __init__(self, address: Address, acks: Acks = NO_ACKS) -> None:
        super().__init__(address, acks)
        address.on_move.append(self.close)
        self._idle: list[Any] = []
        self._free: SimpleQueue[None] = SimpleQueue()  # A semaphore, at a tenth of the cost of threading's.
        for _ in range(CONNECTIONS):
            self._free.put(None)

    def has_spare(self) -> bool:
        return self._free.qsize() > CONNECTIONS - MOST_LINGERING

    async def collect(self, mailbox: str, timeout: float) -> Any:
        """The note of a bell that rings in `mailbox` within `timeout`. It occupies a connection meanwhile."""
        with suppress(errors.RedisError, OSError, ValueError, TypeError, LookupError):
            found = await self._send("BLPOP", self.address.mailbox(mailbox), str(timeout))
            return msgpack.unpackb(found[1], raw=True)[0][1]
        return None

    async def _send(self, *command: str | bytes, meanwhile: Callable[[], None] | None = None) -> Any:
        return self._exchange(pack_command(command), 1, meanwhile)

    async def _send_apart(self, *commands: Command) -> list[Any]:
        replies: list[Any] = self._exchange(b"".join(map(pack_command, commands)), len(commands))
        return replies

    def _exchange(self, packed: bytes, count: int, meanwhile: Callable[[], None] | None = None) -> Any:
        """The reply to one command, or a list of the replies to several."""
        try:
            self._free.get(timeout=TIMEOUT)
        except Empty:
            raise TimeoutError from None
        connection, idle = None, self._idle
        try:
            try:
                connection = idle.pop()
            except IndexError:
                connection = self.address.connection()
            connection.send_packed_command([packed], check_health=False)
            if meanwhile:
                meanwhile()
            if count == 1:
                return connection.read_response()
            return [connection.read_response() for _ in range(count)]
        except BaseException as error:
            # A reply that is left unread, as after an interrupt, would go to the next caller.
            if connection and (count > 1 or not isinstance(error, errors.NoScriptError)):
                connection.disconnect()
            raise
        finally:
            if connection:
                idle.append(connection)
            self._free.put(None)

    def close(self) -> None:
        """Connections that are in use go back to the old list, and are closed when that is collected."""
        idle, self._idle = self._idle, []
        with suppress(IndexError):
            while True:
                idle.pop().disconnect()


class AwaitingLink(Link):
    face = AWAITING

    def __init__(self, address: Address, acks: Acks = NO_ACKS) -> None:
        super().__init__(address, acks)
        address.on_move.append(lambda: hub().soon(self.close))
        self._pipe: Pipe | None = None
        self._spare: list[Pipe] = []
        self._lingering: set[Pipe] = set()
        self._apart: set[Pipe] = set()
        self._room_apart = asyncio.Semaphore(CONNECTIONS)

    def has_spare(self) -> bool:
        return len(self._lingering) < MOST_LINGERING

    async def call_when_woken(self, mailbox: str, name: str, args: dict[str, Any]) -> Any:
        """Has Redis run a script the moment that a bell rings in `mailbox`, or after LINGER. For the hub."""
        pipe = self._spare_pipe()
        reply = hub().loop.create_future()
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
            broke = pipe.error is not None
            pipe.close()
        except BaseException:
            pipe.close()
            raise
        else:
            self._spare.append(pipe)
            return found
        finally:
            self._lingering.discard(pipe)
        if broke:
            # Redis may not know, and must not run the first call after the second. That may have left only
            # just now, and Redis looks at timeouts ten times a second.
            await asyncio.sleep(LINGER + 0.2)
        return await self.call(name, args, persist=True, resent=True)

    async def _send(self, *command: str | bytes, meanwhile: Callable[[], None] | None = None) -> Any:
        reply = asyncio.get_running_loop().create_future()
        if on_hub():
            self._submit(pack_command(command), reply)
        else:
            hub().soon(self._submit, pack_command(command), reply)
        if meanwhile:
            meanwhile()
        return await reply

    async def _send_apart(self, *commands: Command) -> list[Any]:
        return await hub().run(self._exchange_apart(commands))

    async def _exchange_apart(self, commands: tuple[Command, ...]) -> list[Any]:
        async with asyncio.timeout(TIMEOUT):
            await self._room_apart.acquire()
        pipe, replies = self._spare_pipe(), [hub().loop.create_future() for _ in commands]
        self._apart.add(pipe)
        try:
            pipe.send(b"".join(map(pack_command, commands)), *replies)
            found = await asyncio.gather(*replies)
        except BaseException:
            pipe.close()
            raise
        finally:
            self._apart.discard(pipe)
            self._room_apart.release()
        self._spare.append(pipe)
        return found

    def _spare_pipe(self) -> Pipe:
        self._spare = [each for each in self._spare if not each.error]
        return self._spare.pop() if self._spare else Pipe(self.address)

    def _submit(self, command: bytes, reply: Reply) -> None:
        if self._pipe is None or self._pipe.error:
            self._pipe = Pipe(self.address)
        self._pipe.send(command, reply)

    def close(self) -> None:
        """For the hub."""
        for pipe in filter(None, [self._pipe, *self._spare, *self._lingering, *self._apart]):
            pipe.close()
        self._spare = []

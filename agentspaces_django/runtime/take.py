"""The take that a handler is working on."""

import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from ..exceptions import FleetError, InvalidInput, lease_lost
from ..group import connect
from ..journal.journal import Journal, scope, scopes
from ..space import takes
from ..space.entries import encode_value
from ..space.envelope import Header
from ..space.events import MAX_EVENT_BYTES, Emission
from ..space.faces import AWAITING, BLOCKING, Face, block
from ..space.hub import hub
from ..space.keyring import Keyring
from ..space.lanes import Claim
from ..space.payloads import dump
from . import database
from .lease import Hold, Lease
from .slots import Slots

if TYPE_CHECKING:
    from .reporter import Reporter

running: ContextVar["Take | None"] = ContextVar("agentspaces_take", default=None)

_TOKEN_CHARS = MAX_EVENT_BYTES // 4

# Of one attempt. The console shows no more.
MOST_TRACES = 200


def current_take() -> "Take":
    """The take of the handler that this code runs in."""
    take = running.get()
    if take is None:
        raise FleetError(
            "current_take() works only inside a handler. To use it on a thread that a handler starts, "
            "run that thread's function with contextvars.copy_context().run."
        )
    return take


class Take:
    def __init__(
        self,
        claim: Claim,
        header: Header,
        agent: str,
        lease: float,
        claimed_at: float,
        slots: Slots,
        reporter: "Reporter",
    ) -> None:
        self.claim = claim
        self.header = header
        self.agent = agent
        self.lease = Lease(lease, claimed_at, partial(reporter.extend, claim))
        self.over: str | None = None  # Why the take can no longer write, once it cannot.
        self._slots = slots
        self._reporter = reporter
        self._lock = threading.RLock()  # The garbage collector may close a stream at any moment.
        self._events: list[tuple[str, bytes | list[str] | dict[str, Any]]] = []
        self._emitted = self._traces = 0
        self._journal: Journal | None = None
        self._when_over: list[Callable[[], None]] = []
        self._text: list[tuple[object, str]] = []

    def __repr__(self) -> str:
        return f"<Take {self.id} of {self.header.type} by {self.agent}, attempt {self.attempt}>"

    @property
    def id(self) -> str:
        """The task's id."""
        return self.claim.id

    @property
    def attempt(self) -> int:
        """Counts from 1."""
        return self.claim.attempt

    @property
    def owner(self) -> str | None:
        """The primary key of the user who owns the task, as text."""
        return self.header.owner

    @property
    def tags(self) -> dict[str, str]:
        return dict(self.header.tags)

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt. Each step and each tool call has its own."""
        step = scope.get()
        return step.key if step else self.id

    @property
    def keyring(self) -> Keyring:
        return self._reporter.store.keyring

    @property
    def journal(self) -> Journal:
        if self._journal is None:
            with self._lock:
                self._journal = self._journal or Journal(self.claim, self.keyring)
        return self._journal

    def end(self, why: str) -> None:
        """Notes that the take can no longer write, and stops what it has in flight."""
        self.over = why
        self.lease.stop()
        if self._events and why == "settled":
            self._reporter.stir(self)
        if self._when_over:
            with self._lock:
                for stop in self._when_over:
                    stop()

    def when_over(self, stop: Callable[[], None]) -> None:
        """Calls `stop`, which must be quick, if the take ends before `no_longer(stop)`."""
        with self._lock:
            self._when_over.append(stop)
        self.check()

    def no_longer(self, stop: Callable[[], None]) -> None:
        with self._lock:
            self._when_over.remove(stop)

    def check(self) -> None:
        """Raises LeaseLost if this process has heard that the take is over."""
        if self.over:
            raise lease_lost(self.id, self.over)

    def renew(self) -> None:
        """Starts the lease afresh, or raises LeaseLost."""
        block(self._renew(BLOCKING))

    async def arenew(self) -> None:
        await self._renew(AWAITING)

    async def _renew(self, face: Face) -> None:
        self.check()
        [reply] = await takes.renew(await connect(face), [(self.claim, self.lease.duration)])
        if reply != "ok":
            raise lease_lost(self.id, reply)

    def emit(self, data: object) -> None:
        """Sends a `progress` event with JSON data. It does not wait, so async handlers call it too."""
        self.log("progress", data)

    def emit_token(self, text: str) -> None:
        """Adds to the task's streamed text. It does not wait, so async handlers call it too."""
        self.stream(text, None)

    def log(self, kind: str, data: object) -> None:
        payload = encode_value(data, "This event")
        if len(payload) > MAX_EVENT_BYTES:
            raise InvalidInput(f"This event is {len(payload):,} bytes as JSON, over the limit of 256 KiB.")
        self.check()
        with self._lock:
            self._events.append((kind, payload))
        self._reporter.stir(self)

    def trace(self, kind: str, name: str, **facts: object) -> None:
        """Tells the console of a step or a model call that has just ended. It is sent with others, later."""
        with self._lock:
            self._traces += 1
            if self._traces > MOST_TRACES or self.over:
                return
            last, first = self._traces == MOST_TRACES, not self._events
            self._events.append((kind, {"name": name[:200], "last": last, "at": time.monotonic(), **facts}))
        if first:
            self._reporter.stir_soon(self)

    def stream(self, text: str, source: object) -> None:
        """Emits text that `source` may later retract."""
        try:
            text.encode()
        except (AttributeError, UnicodeError):
            raise InvalidInput(f"A token is Unicode text, and {text!r:.60} is not.") from None
        self.check()
        if not text:
            return
        with self._lock:
            self._text.append((source, text))
            for step in scopes():
                step.streamed.append((source, text))
            if self._events and isinstance(tokens := self._events[-1][1], list):
                tokens.append(text)
                return
            self._events.append(("token", [text]))
        self._reporter.stir(self)

    def retract(self, source: object) -> None:
        """Takes back what `source` streamed: watchers start again, and are sent the rest."""
        with self._lock:
            kept = [piece for piece in self._text if piece[0] is not source]
            if len(kept) == len(self._text):
                return
            self._text = kept
            for step in scopes():
                step.streamed[:] = [piece for piece in step.streamed if piece[0] is not source]
            self._events += [("restarted", b""), ("token", [text for _, text in kept])]
        self._reporter.stir(self)

    def emissions(self) -> Iterator[Emission]:
        """Hands over the events since the last call, with neighbouring tokens joined."""
        with self._lock:
            events, self._events = self._events, []
        for kind, data in events:
            if isinstance(data, list):
                text = "".join(data)
                pieces = [text[at : at + _TOKEN_CHARS].encode() for at in range(0, len(text), _TOKEN_CHARS)]
            elif isinstance(data, dict):
                data["ago"] = time.monotonic() - data.pop("at")
                pieces = [dump(data)]
            else:
                pieces = [data]
            for piece in pieces:
                self._emitted += 1
                yield Emission(self.claim, self._emitted, kind, piece)

    @asynccontextmanager
    async def waiting(self, face: Face, timeout: float) -> AsyncIterator[None]:
        """While the handler waits on other tasks, it keeps its lease and frees its slot and connections."""
        await database.give_back(face)
        alarm = face.alarm()
        with Hold(self.lease, timeout):
            hub().soon(self._slots.pause, self)
            try:
                yield
            finally:
                hub().soon(self._slots.resume, self, alarm.set)
                with Hold(self.lease, float("inf")):
                    while not self.over and not await alarm.wait(60):
                        pass

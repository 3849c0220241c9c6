"""One attempt's view of its task's journal."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from ..conf import settings
from ..exceptions import EntryRejected, Fail
from ..group import connect
from ..space.faces import Face
from ..space.keyring import Keyring
from ..space.lanes import Claim
from ..space.verdicts import UnknownContentKey
from . import values
from .identity import Identity, Sightings


@dataclass(frozen=True)
class Scope:
    """A running step or tool call. What happens inside it is counted apart, as a replay skips all that."""

    key: str
    outer: "Scope | None"
    streamed: list[tuple[object, str]] = field(default_factory=list)


scope: ContextVar[Scope | None] = ContextVar("agentspaces_scope", default=None)


def scopes() -> Iterator[Scope]:
    """The running step, and those around it."""
    each = scope.get()
    while each:
        yield each
        each = each.outer


@contextmanager
def within(key: str) -> Iterator[Scope]:
    before = scope.set(entered := Scope(key, scope.get()))
    try:
        yield entered
    finally:
        scope.reset(before)


class Place(NamedTuple):
    """Where the outcome of one request goes: the nth time that this attempt makes that request."""

    key: str
    # For a request that came to nothing. Its next try then has the key that a later attempt looks for first.
    give_back: Callable[[], None]


class Journal:
    def __init__(self, claim: Claim, keyring: Keyring) -> None:
        self.enabled = settings().journal.enabled
        self._claim = claim
        self._keyring = keyring
        self._counts: dict[str, Iterator[int]] = {}
        self._given_back: defaultdict[str, list[int]] = defaultdict(list)
        self._used: set[str] = set()  # Only an earlier attempt answers, and only once.
        self._sightings: Sightings = {}
        # The keys of each model reply that nothing has followed from yet.
        self._unproven: list[tuple[str, ...]] = []

    def identity(self, *, timeless: bool = False) -> Identity:
        return Identity(self._sightings, timeless=timeless)

    def replied(self, *keys: str) -> None:
        self._unproven.append(keys)

    def moved_on(self) -> None:
        """The handler has got past the replies so far, so an exception would not be their fault."""
        self._unproven = []

    def to_ask_afresh(self) -> tuple[str, ...]:
        """After an exception. Of calls made side by side any may be at fault, but all are paid for."""
        doubted = self._unproven if self._claim.attempt > 1 else self._unproven[-1:]
        return tuple(key for keys in doubted for key in keys)

    def key(self, *parts: str | bytes) -> str:
        """A key that is the same on every attempt, and tells an outsider nothing."""
        return self._keyring.digest(*(each.encode() if isinstance(each, str) else each for each in parts))

    def place(self, kind: str, *request: str | bytes) -> Place:
        """Safe from any thread: each operation on the counters is atomic."""
        outer = scope.get()
        asked = self.key(outer.key if outer else self._claim.id, kind, *request)
        try:
            number = heapq.heappop(self._given_back.get(asked, []))
        except IndexError:
            number = next(self._counts.setdefault(asked, count()))
        held = [number]
        return Place(self.key(asked, str(number)), partial(self._give_back, asked, held))

    def _give_back(self, asked: str, held: list[int]) -> None:
        if held:
            heapq.heappush(self._given_back[asked], held.pop())

    async def recall(self, face: Face, key: str, what: str) -> Any:
        """What an earlier attempt recorded, or None. Recorded values are lists."""
        if not (self.enabled and self._claim.journaled) or key in self._used:
            return None
        self._used.add(key)
        unreadable = f"The journal's record of {what} cannot be read"
        remedy = "To run the task without its journal, use `manage.py fleet retry --fresh`."
        try:
            data = await (await connect(face)).journals.read(self._claim, key)
        except UnknownContentKey:
            raise  # Another process can read it.
        except EntryRejected as error:
            raise Fail(f"{unreadable}, as {error}. {remedy}") from error
        try:
            return data and values.unpack(data)
        except values.CHANGED as error:
            raise Fail(f"{unreadable} by this code: {error!r}. {remedy}") from error

    async def record(self, face: Face, packed: Mapping[str, bytes]) -> None:
        """Returns once Redis has the values, or raises LeaseLost."""
        self._used.update(packed)
        await (await connect(face)).journals.write(self._claim, packed)

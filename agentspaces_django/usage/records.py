"""Whose a model call is, and what it used."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from ..conf import settings
from ..runtime.take import running
from ..tasks.sending import owner_id

_owner: ContextVar[str | None] = ContextVar("agentspaces_charged_owner", default=None)


@contextmanager
def charged_to(owner: Any) -> Iterator[None]:
    """Counts the model calls inside it as this user's, and holds them to that user's budgets."""
    token = _owner.set(owner_id(owner))
    try:
        yield
    finally:
        _owner.reset(token)


class Attribution(NamedTuple):
    """Who a call is made for. What does not apply is empty."""

    peer: str
    agent: str = ""  # As peer/agent.
    owner: str = ""
    tree: str = ""  # The task that the tree began with.
    task: str = ""

    @classmethod
    def current(cls) -> "Attribution":
        """That of the code that is running."""
        peer, owner = settings().peer, _owner.get()
        if take := running.get():
            return cls(peer, take.agent, owner or take.owner or "", take.header.root or take.id, take.id)
        return cls(peer, owner=owner or "")


class Tokens(NamedTuple):
    input: int = 0  # Including the cached ones.
    output: int = 0  # Including those for reasoning.
    cached: int = 0
    reasoning: int = 0
    estimated: bool = False


@dataclass(frozen=True)
class ModelUsage:
    """One call, as sinks get it and as it is written to METRICS_SPACE."""

    id: str
    at: datetime  # When it was sent.
    provider: str
    model: str
    peer: str
    agent: str
    owner: str
    tree: str
    task: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    estimated: bool
    cost: Decimal | None  # None if the model had no price.


class Logged(NamedTuple):
    """One call, as Redis's log has it."""

    position: int
    id: str
    at: float
    provider: str
    model: str
    who: Attribution
    tokens: Tokens
    trillionths: int | None

    def public(self) -> ModelUsage:
        cost = None if self.trillionths is None else money(self.trillionths)
        at = datetime.fromtimestamp(self.at, UTC)
        return ModelUsage(self.id, at, self.provider, self.model, *self.who, *self.tokens, cost)


def money(trillionths: int) -> Decimal:
    """Built from digits, so that the caller's decimal context cannot round it."""
    whole, part = divmod(trillionths, 10**12)
    return Decimal(f"{whole}.{part:012}".rstrip("0").rstrip("."))

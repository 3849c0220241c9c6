"""A question for the policy, from the names that an operator gives."""

from typing import NamedTuple

from ..exceptions import InvalidInput
from ..models import Surface
from ..models.rules import SPACE_OPERATIONS
from .known import Known


class Question(NamedTuple):
    who: str
    operation: str  # Or a surface.
    scope: str

    @property
    def deed(self) -> str:
        if self.operation in Surface.values:
            return f"pass the {self.operation} allowlist"
        return f"{self.operation} on {self.scope!r}"

    def doubts(self, known: Known) -> list[str]:
        found = [] if self.operation == Surface.MODELS else known.doubt_agent(self.who)
        return found + (known.doubt_space(self.scope) if self.operation in SPACE_OPERATIONS else [])


def pose(known: Known, who: str, operation: str, scope: str) -> Question:
    if operation in Surface.values:
        return Question(known.listed(operation, who), operation, "")
    if scope in ("", "*"):
        raise InvalidInput(f"Name the one space, model or asset to ask about for {operation}.")
    peer, agent = known.subject(who)
    return Question(f"{peer.name}/{agent}" if agent else peer.name, operation, scope)

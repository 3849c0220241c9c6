"""Votes and aggregates as tools for a model. Each acts as the agent whose handler runs it."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from pydantic import Field

from ..conf import settings
from ..exceptions import EntryRejected, InvalidInput, NotPermitted, TaskError, ToolError
from ..models import Surface
from ..space.faces import Face
from ..space.payloads import dump
from ..tasks.sending import owner_id
from ..tools.built_in import Arguments, BuiltInTool
from ..tools.tool import Tool, ToolSet
from . import aggregates, votes
from .epochs import Contribution
from .proposals import Motion, check_id

_VOTE_ID = Field(description="The id of the vote.")
_EPOCH = Field(description="The name that the numbers are collected under.")


class Caller(NamedTuple):
    owner: str | None
    surface: Surface

    def in_fleet(self, name: str) -> str:
        """What the fleet calls a vote or an epoch that this caller names.

        An outside caller's start with its surface, so that it cannot pass one off as the fleet's own to a
        handler that goes by prefix. They end with its owner, so that it reaches no one else's.
        """
        if self.surface == Surface.TOOLS:
            return name
        return f"{self.surface}:{name}@{quote(self.owner or '', safe='')}"


class _Call(Arguments):
    async def run(self, face: Face, name: str, owner: str | None) -> dict[str, Any]:
        """`name` is that of the vote or the epoch, in the fleet."""
        raise NotImplementedError


class ProposeVote(_Call):
    """Opens a vote among the fleet's agents. The option with the most ballots wins once `quorum` are cast."""

    id: str = Field(description="A name for the vote. Judges choose votes by how it starts.")
    question: str
    options: list[str] = Field(description="Two or more answers to choose from.")
    quorum: int = Field(description="How many ballots a decision needs.")

    async def run(self, face: Face, name: str, owner: str | None) -> dict[str, Any]:
        lease = settings().capability_tools.ballot_lease
        motion = Motion(name, self.question, self.options, quorum=self.quorum, lease=lease)
        return (await votes.propose(face, motion, owner)).model_dump(exclude={"id", "subject"})


class CastBallot(_Call):
    """Casts your one ballot in an open vote. It cannot be changed."""

    id: str = _VOTE_ID
    option: str = Field(description="One of the vote's options.")

    async def run(self, face: Face, name: str, owner: str | None) -> dict[str, Any]:
        return {"cast": await votes.cast(face, name, self.option, owner)}


class ReadTally(_Call):
    """Gives a vote's question, and the ballots cast for each option so far."""

    id: str = _VOTE_ID

    async def run(self, face: Face, name: str, owner: str | None) -> dict[str, Any]:
        found = await votes.tally(face, name)
        asked = found.proposal.model_dump(include={"question", "quorum"})
        return asked | {"tally": found.counts, "open": found.open}


class ReadDecision(_Call):
    """Gives the winner of a vote, waiting a little for one. If `status` is "open", there is none yet."""

    id: str = _VOTE_ID

    async def run(self, face: Face, name: str, owner: str | None) -> dict[str, Any]:
        await votes.tally(face, name)  # An unknown id is refused at once.
        found = await votes.decision(face, name, settings().capability_tools.settle_timeout)
        if found is None:
            return {"status": "open", "tally": (await votes.tally(face, name)).counts}
        status = "undecided" if found.winner is None else "decided"
        return {"status": status, "winner": found.winner, "tally": found.tally}


class Contribute(_Call):
    """Adds one number to those that the fleet's agents collect under a name."""

    epoch: str = _EPOCH
    value: float

    async def run(self, face: Face, name: str, owner: str | None) -> dict[str, Any]:
        await aggregates.contribute(face, Contribution(name, self.value), owner)
        return {"contributed": self.value}


class ReadEstimate(_Call):
    """Gives the mean, sum, count, min, max and median of the numbers under a name, once no more come."""

    epoch: str = _EPOCH

    async def run(self, face: Face, name: str, owner: str | None) -> dict[str, Any]:
        found = await aggregates.estimate(face, name, settings().capability_tools.settle_timeout)
        if found is None:
            raise InvalidInput(f"No one has contributed to {name!r}.")
        return found.model_dump(exclude={"id", "values", "expected"})


FAMILIES: dict[str, dict[str, Any]] = {
    "vote": {
        "propose_vote": ProposeVote,
        "cast_ballot": CastBallot,
        "read_tally": ReadTally,
        "read_decision": ReadDecision,
    },
    "aggregate": {"contribute": Contribute, "read_estimate": ReadEstimate},
}


class CapabilityTool(BuiltInTool[_Call]):
    def __init__(self, name: str, arguments: type[_Call], caller: Caller) -> None:
        self.name, self.description, self.arguments = name, arguments.__doc__ or "", arguments
        self._caller = caller

    async def answer(self, face: Face, asked: _Call) -> str:
        field, what = ("id", "a vote") if hasattr(asked, "id") else ("epoch", "an epoch")
        given = check_id(getattr(asked, field), what)
        name = self._caller.in_fleet(given)
        try:
            return dump({field: given, **await asked.run(face, name, self._caller.owner)}).decode()
        except InvalidInput as error:
            # A model that read the fleet's name here would try that next.
            raise ToolError(str(error).replace(repr(name), repr(given))) from None
        except (NotPermitted, TaskError, EntryRejected) as error:
            raise ToolError(str(error)) from None


class CapabilityTools(ToolSet):
    """The families that CAPABILITY_TOOLS enables. On an outside surface, each owner has names of its own."""

    def __init__(self, owner: Any = None, surface: str = Surface.TOOLS) -> None:
        self._caller = Caller(owner_id(owner), Surface(surface))

    async def current(self, face: Face) -> Mapping[str, Tool]:
        return {
            name: CapabilityTool(name, arguments, self._caller)
            for family, tools in FAMILIES.items()
            if getattr(settings().capability_tools, family)
            for name, arguments in tools.items()
        }

    def identity(self) -> Any:
        return ["capabilities", str(self._caller.surface), self._caller.owner]

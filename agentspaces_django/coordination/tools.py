"""Votes and aggregates as tools for a model. Each acts as the agent whose handler runs it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..conf import settings
from ..exceptions import EntryRejected, NotPermitted, TaskError, ToolError
from ..space.entries import describe
from ..space.faces import Face
from ..space.payloads import dump
from ..tasks.sending import owner_id
from ..tools.tool import Tool, ToolSet
from . import aggregates, votes
from .epochs import Contribution
from .proposals import Motion

_VOTE_ID = Field(description="The id of the vote.")
_EPOCH = Field(description="The name that the numbers are collected under.")


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ProposeVote(_Arguments):
    """Opens a vote among the fleet's agents. The option with the most ballots wins once `quorum` are cast."""

    id: str = Field(description="A name for the vote. Judges choose votes by how it starts.")
    question: str
    options: list[str] = Field(description="Two or more answers to choose from.")
    quorum: int = Field(description="How many ballots a decision needs.")

    async def run(self, face: Face, owner: Any) -> object:
        lease = settings().capability_tools.ballot_lease
        motion = Motion(self.id, self.question, self.options, quorum=self.quorum, lease=lease)
        return (await votes.propose(face, motion, owner)).model_dump(exclude={"subject"})


class CastBallot(_Arguments):
    """Casts your one ballot in an open vote. It cannot be changed."""

    id: str = _VOTE_ID
    option: str = Field(description="One of the vote's options.")

    async def run(self, face: Face, owner: Any) -> object:
        return {"id": self.id, "cast": await votes.cast(face, self.id, self.option, owner)}


class ReadTally(_Arguments):
    """Gives a vote's question, and the ballots cast for each option so far."""

    id: str = _VOTE_ID

    async def run(self, face: Face, owner: Any) -> object:
        found = await votes.tally(face, self.id)
        asked = found.proposal.model_dump(include={"id", "question", "quorum"})
        return asked | {"tally": found.counts, "open": found.open}


class ReadDecision(_Arguments):
    """Gives the winner of a vote, waiting a little for one. If `status` is "open", there is none yet."""

    id: str = _VOTE_ID

    async def run(self, face: Face, owner: Any) -> object:
        found = await votes.decision(face, self.id, settings().capability_tools.settle_timeout)
        if found is None:
            return {"id": self.id, "status": "open", "tally": (await votes.tally(face, self.id)).counts}
        status = "undecided" if found.winner is None else "decided"
        return {"id": self.id, "status": status, "winner": found.winner, "tally": found.tally}


class Contribute(_Arguments):
    """Adds one number to those that the fleet's agents collect under a name."""

    epoch: str = _EPOCH
    value: float

    async def run(self, face: Face, owner: Any) -> object:
        await aggregates.contribute(face, Contribution(self.epoch, self.value), owner)
        return {"epoch": self.epoch, "contributed": self.value}


class ReadEstimate(_Arguments):
    """Gives the mean, sum, count, min, max and median of the numbers under a name, once no more come."""

    epoch: str = _EPOCH

    async def run(self, face: Face, owner: Any) -> object:
        found = await aggregates.estimate(face, self.epoch, settings().capability_tools.settle_timeout)
        if found is None:
            raise ToolError(f"No one has contributed to {self.epoch!r}.")
        return {"epoch": self.epoch, **found.model_dump(exclude={"id", "values", "expected"})}


FAMILIES: dict[str, dict[str, Any]] = {
    "vote": {
        "propose_vote": ProposeVote,
        "cast_ballot": CastBallot,
        "read_tally": ReadTally,
        "read_decision": ReadDecision,
    },
    "aggregate": {"contribute": Contribute, "read_estimate": ReadEstimate},
}


@cache
def _parameters(arguments: type[BaseModel]) -> dict[str, Any]:
    return {
        key: value
        for key, value in arguments.model_json_schema().items()
        if key not in ("title", "description")
    }


class CapabilityTool(Tool):
    def __init__(self, name: str, arguments: Any, owner: str | None) -> None:
        self.name, self.description, self.parameters = name, arguments.__doc__, _parameters(arguments)
        self._arguments, self._owner = arguments, owner

    async def run(self, face: Face, arguments: dict[str, Any]) -> str:
        try:
            return dump(await self._arguments.model_validate(arguments).run(face, self._owner)).decode()
        except ValidationError as error:
            raise ToolError(f"The arguments of {self.name} are not valid: {describe(error)}") from None
        except (NotPermitted, TaskError, EntryRejected) as error:
            raise ToolError(str(error)) from None


class CapabilityTools(ToolSet):
    """The families that CAPABILITY_TOOLS enables."""

    def __init__(self, owner: Any = None) -> None:
        self._owner = owner_id(owner)

    async def current(self, face: Face) -> Mapping[str, Tool]:
        return {
            name: CapabilityTool(name, arguments, self._owner)
            for family, tools in FAMILIES.items()
            if getattr(settings().capability_tools, family)
            for name, arguments in tools.items()
        }

    def identity(self) -> Any:
        return ["capabilities", self._owner]

"""The entries of a vote, and how they are made."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from ..agents.handlers import positive
from ..agents.returns import Act
from ..conf import settings
from ..durations import Duration, seconds
from ..exceptions import InvalidInput, choices
from ..space.drafts import Draft
from ..space.entries import encode_value, entry_type, is_entry_class
from ..space.envelope import Header
from ..space.filters import Tags, entry_tags
from ..space.keyring import Keyring
from ..space.payloads import dump, parse
from ..space.verdicts import VOTE
from .gatherings import MOST_PARTS, milliseconds

# The fleet's own agent that counts votes and sums epochs.
CLERK = "agentspaces.clerk"

MOST_OPTIONS = 100
_ID = re.compile(r"[^\0-\x1f\ud800-\udfff]{1,500}")


class Proposal(BaseModel):
    """A question that is put to the vote."""

    __entry_type__ = "fleet.Proposal"

    id: str
    question: str
    options: list[str]
    quorum: int
    subject: Any = None  # What it is about, as JSON data.

    def option(self, said: object) -> str:
        """The option that `said` names. Models add capitals, quotes and full stops, which are ignored."""
        if said in self.options:
            return self.options[self.options.index(said)]
        close = [each for each in self.options if isinstance(said, str) and _bare(each) == _bare(said)]
        if len(close) != 1:
            raise InvalidInput(
                f"{said!r:.80} is not an option of vote {self.id!r}. {choices(said, self.options)}"
            )
        return close[0]


class Ballot(BaseModel):
    __entry_type__ = "fleet.Ballot"

    id: str  # The vote's.
    option: str


class Decision(BaseModel):
    """How a vote ended. `winner` is None if it ran out of time undecided."""

    __entry_type__ = "fleet.Decision"

    id: str
    winner: str | None
    tally: dict[str, int]
    ballots: dict[str, str]  # The option of each voter that counted.
    question: str
    subject: Any = None


def _bare(text: str) -> str:
    return text.strip(" \t\r\n.!'\"`*").casefold()


def check_id(name: object, what: str) -> str:
    if not isinstance(name, str) or not _ID.fullmatch(name) or not name.strip():
        raise InvalidInput(f"{name!r:.80} cannot name {what}. Use text of up to 500 characters, on one line.")
    return name


def check_options(options: object) -> list[str]:
    texts = isinstance(options, list | tuple) and all(
        isinstance(each, str) and each.strip() for each in options
    )
    if not (
        isinstance(options, list | tuple) and texts and 2 <= len(set(options)) == len(options) <= MOST_OPTIONS
    ):
        raise InvalidInput(f"options={options!r:.200} must be a list of 2 to {MOST_OPTIONS} different texts.")
    return list(options)


def check_quorum(quorum: object) -> int:
    if (count := positive(quorum, "quorum")) > MOST_PARTS:
        raise InvalidInput(f"quorum={count} is over the limit of {MOST_PARTS:,} ballots.")
    return count


def vote_space(name: str | None) -> str:
    declared = settings().votes.spaces
    if name is not None and name not in declared:
        raise InvalidInput(
            f"Votes are not held in {name!r}. {choices(name, declared)} "
            f"To add it, put this in your settings:\n"
            f'    AGENTSPACES = {{"VOTES": {{"SPACES": {[*declared, name]!r}}}}}'
        )
    return name or declared[0]


def entry_id_of(keyring: Keyring, vote_id: str) -> str:
    return keyring.digest(b"vote", check_id(vote_id, "a vote").encode())


@dataclass(frozen=True)
class Motion(Act):
    """Return it from a handler to open a vote. If one has that id already, nothing happens."""

    id: str
    question: str
    options: Sequence[str] = ("approve", "reject")
    quorum: int = field(kw_only=True)
    subject: Any = field(default=None, kw_only=True)
    lease: Duration | None = field(default=None, kw_only=True)  # How long it stays open; VOTES.LEASE.
    space: str | None = field(default=None, kw_only=True)
    tags: Tags = field(default=None, kw_only=True)

    def answer(self) -> Proposal:
        if not isinstance(self.question, str) or not self.question.strip():
            raise InvalidInput(
                f"A vote's question is text that is not empty, and {self.question!r:.80} is not."
            )
        cls: type = type(self.subject)
        subject = (
            entry_type(cls).encode(self.subject)
            if is_entry_class(cls)
            else encode_value(self.subject, "The subject")
        )
        return Proposal(
            id=check_id(self.id, "a vote"),
            question=self.question,
            options=check_options(self.options),
            quorum=check_quorum(self.quorum),
            subject=parse(subject),
        )

    def drafts(self, keyring: Keyring, header: Header) -> list[Draft]:
        proposal, described = self.answer(), entry_type(Proposal)
        lease = settings().votes.lease if self.lease is None else seconds(self.lease, "lease")
        gathers = {"needs": {"ballot": proposal.quorum}, "within": milliseconds(lease), "strict": True}
        header = header._replace(
            id=entry_id_of(keyring, proposal.id),
            space=vote_space(self.space),
            type=described.name,
            tags=entry_tags(self.tags),
            to=CLERK,
            root=None,
            keep=settings().retention.votes,
            terms={"gathers": gathers},
        )
        digest = keyring.digest(dump([sorted(proposal.options), proposal.quorum]))
        return [Draft(header, described.encode(proposal), digest=digest)]


@dataclass(frozen=True)
class Casting(Act):
    """A ballot on its way to a vote."""

    ballot: Ballot
    space: str
    voter: str

    def answer(self) -> Ballot:
        return self.ballot

    def drafts(self, keyring: Keyring, header: Header) -> list[Draft]:
        described, into = entry_type(Ballot), entry_id_of(keyring, self.ballot.id)
        terms = {"into": into, "kind": "ballot", "slot": keyring.digest(into.encode(), self.voter.encode())}
        header = header._replace(space=self.space, type=described.name, tags={}, terms=terms)
        return [Draft(header, described.encode(self.ballot), operation=VOTE)]

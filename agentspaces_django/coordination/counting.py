"""Counts a vote. Redis only keeps ballots in order: which count is decided here, by their signatures."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..exceptions import EntryRejected, InvalidInput
from ..space.entries import entry_type
from ..space.envelope import Opened
from ..space.store import Store
from ..space.verdicts import VOTE, UnknownContentKey
from ..trust.keys import policy_of
from . import gatherings
from .gatherings import Attached, Gathering
from .proposals import Ballot, Decision, Proposal, entry_id_of


class Cast(NamedTuple):
    """One stored ballot, as an audit finds it."""

    entry: str  # Its id.
    signer: str  # `peer/agent`, or `peer`. Empty if its signature does not hold.
    voter: str  # Whose ballot it is: its signer's, or its signer's peer's.
    option: str
    refusal: str  # Why it does not count, or "".


class Count(NamedTuple):
    ballots: list[Cast]
    winner: str | None

    @property
    def counted(self) -> dict[str, str]:
        return {each.voter: each.option for each in self.ballots if not each.refusal}


@dataclass(frozen=True)
class Vote:
    gathering: Gathering
    opened: Opened
    proposal: Proposal

    @property
    def space(self) -> str:
        return self.opened.header.space

    @property
    def is_due(self) -> bool:
        return self.gathering.now >= self.gathering.due

    def voter(self, store: Store, who: str) -> str:
        """A peer can name any number of agents, so only the proposer's have a ballot each without a grant."""
        peer = who.partition("/")[0]
        own = peer == self.opened.peer or policy_of(store.keyring.trust).names(who, VOTE, self.space)
        return who if own else peer

    def tally(self, counted: dict[str, str]) -> dict[str, int]:
        votes = Counter(counted.values())
        return {option: votes[option] for option in self.proposal.options}

    async def count(self, store: Store) -> Count:
        """The first ballot that brings a quorum and one leader decides, so later ones change nothing."""
        ballots, voters, votes, winner = [], set(), Counter[str](), None
        async for part in gatherings.in_turns(store, self.gathering.parts):
            cast = await self._examine(store, part)
            if not cast.refusal and winner is not None:
                cast = cast._replace(refusal="the vote was already decided")
            elif not cast.refusal and cast.voter in voters:
                cast = cast._replace(refusal=f"{cast.voter} had already voted")
            ballots.append(cast)
            if not cast.refusal:
                voters.add(cast.voter)
                votes[cast.option] += 1
                (leader, most), *rest = votes.most_common(2)
                if len(voters) >= self.proposal.quorum and not (rest and rest[0][1] == most):
                    winner = leader
        return Count(ballots, winner)

    def decision(self, count: Count) -> Decision:
        asked, counted = self.proposal, count.counted
        return Decision(
            id=asked.id,
            winner=count.winner,
            tally=self.tally(counted),
            ballots=counted,
            question=asked.question,
            subject=asked.subject,
        )

    async def _examine(self, store: Store, part: Attached) -> Cast:
        signer = ""
        try:
            opened = await store.open(part.id, part.envelope)
            signer, described = opened.writer, entry_type(Ballot)
            if (
                opened.header.type != described.name
                or (opened.header.terms or {}).get("into") != self.gathering.id
            ):
                raise EntryRejected("it was not cast in this vote")
            option = self.proposal.option(described.decode(opened.payload).option)
        except UnknownContentKey:
            raise
        except (EntryRejected, InvalidInput) as error:
            return Cast(part.id, signer, "", "", str(error))
        verdict = await store.final_verdict(signer, VOTE, self.space)
        return Cast(
            part.id, signer, self.voter(store, signer), option, "" if verdict.allowed else verdict.reason
        )


def proposal_in(store: Store, opened: Opened) -> Proposal:
    """Refuses a Proposal that was written like any entry, which opens no vote."""
    described = entry_type(Proposal)
    proposal: Proposal = described.decode(opened.payload)
    if opened.header.type != described.name or opened.header.id != entry_id_of(store.keyring, proposal.id):
        raise EntryRejected("it opened no vote. Use fleet.votes.propose, @propose or a Motion")
    return proposal


async def read(store: Store, entry_id: str, *, ballots: bool = True) -> Vote | None:
    found = await gatherings.read(store, entry_id, parts=ballots)
    if found is None:
        return None
    opened = await store.open(entry_id, found.envelope)
    return Vote(found, opened, proposal_in(store, opened))


async def decision_in(store: Store, opened: Opened) -> Decision:
    """Any peer's clerk may have signed it, so one from another peer is counted again."""
    decision: Decision = entry_type(Decision).decode(opened.payload)
    entry_id = entry_id_of(store.keyring, decision.id)
    if opened.header.answers != entry_id:
        raise EntryRejected(f"it is not the decision of vote {decision.id!r}")
    if opened.peer != store.keyring.peer:
        vote = await read(store, entry_id)
        fair = vote and (decision.winner or vote.is_due) and vote.decision(await vote.count(store))
        if fair != decision:
            raise EntryRejected(f"the ballots of vote {decision.id!r} do not bear out {opened.peer}'s count")
    return decision

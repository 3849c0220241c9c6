"""`fleet.votes`."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypedDict, Unpack

from ..durations import Duration, patience
from ..exceptions import BallotRefused, EntryRejected, InvalidInput, KeyConflict, TaskTimeout
from ..group import connect
from ..space.faces import AWAITING, BLOCKING, Face, block
from ..space.filters import Tags
from ..space.store import Store
from ..tasks import sending, waiting
from ..tasks.outcomes import Answer, answer_of, records
from . import counting
from .acting import perform
from .counting import Cast, Vote
from .proposals import Ballot, Casting, Decision, Motion, Proposal, entry_id_of


class ProposalOptions(TypedDict, total=False):
    subject: Any  # What it is about: an entry, or JSON data.
    lease: Duration | None  # How long it stays open.
    space: str | None
    tags: Tags


@dataclass(frozen=True)
class Tally:
    """A vote as it stands."""

    proposal: Proposal
    proposer: str
    closes: datetime
    counts: dict[str, int]
    ballots: list[Cast]  # Every one that is stored, in order of arrival, with its signature checked now.
    decision: Decision | None  # Also None if the stored one is rejected; `votes.decision` says why.
    open: bool  # It still accepts ballots.


def _unknown(vote_id: str) -> InvalidInput:
    return InvalidInput(f"There is no vote {vote_id!r}: no one has proposed it, or it ended too long ago.")


async def _find(store: Store, vote_id: str, *, ballots: bool) -> Vote:
    entry_id = entry_id_of(store.keyring, vote_id)
    await waiting.refuse_uncommitted(store.face, [entry_id])
    if vote := await counting.read(store, entry_id, ballots=ballots):
        return vote
    raise _unknown(vote_id)


async def propose(face: Face, motion: Motion, owner: Any = None) -> Proposal:
    try:
        drafts, replies = await perform(face, motion, owner)
    except KeyConflict:
        raise KeyConflict(f"Vote {motion.id!r} exists, with other options or another quorum.") from None
    stored = replies == ["exists"] and await counting.read(
        await connect(face), drafts[0].header.id, ballots=False
    )
    return stored.proposal if stored else motion.answer()


async def cast(face: Face, vote_id: str, option: str, owner: Any = None) -> str:
    """Gives the option as the proposal spells it."""
    store = await connect(face)
    vote = await _find(store, vote_id, ballots=False)
    ballot, voter = (
        Ballot(id=vote_id, option=vote.proposal.option(option)),
        vote.voter(store, sending.caller(store)),
    )
    [draft], replies = await perform(face, Casting(ballot, vote.space, voter), owner)
    if not replies and (vote.is_due or not vote.gathering.is_open):
        replies = ["late"]
    if replies == ["second"]:
        raise BallotRefused(f"{voter} has already voted in {vote_id!r}, and its first ballot stands.")
    if replies in (["late"], ["crowded"]):
        raise BallotRefused(f"Vote {vote_id!r} is over, and accepts no more ballots.")
    if replies:  # It may have come between the deciding ballot and the clerk.
        vote = await _find(store, vote_id, ballots=True)
        if vote.gathering.count > vote.proposal.quorum:
            for each in (await vote.count(store)).ballots:
                if each.entry == draft.header.id and each.refusal:
                    raise BallotRefused(f"This ballot does not count in {vote_id!r}, as {each.refusal}.")
    return ballot.option


async def tally_of(store: Store, vote: Vote) -> Tally:
    count, stored, entry_id = await vote.count(store), None, vote.gathering.id
    if vote.gathering.state == "done" and (record := (await store.poll([entry_id]))[0]):
        with suppress(EntryRejected):  # That is when the ballots are most worth seeing.
            answer = await answer_of(store, entry_id, record)
            stored = await counting.decision_in(store, answer.outputs[0])
    return Tally(
        proposal=vote.proposal,
        proposer=vote.opened.writer,
        closes=datetime.fromtimestamp(vote.gathering.due, UTC),
        counts=stored.tally if stored else vote.tally(count.counted),
        ballots=count.ballots,
        decision=stored,
        open=vote.gathering.is_open and not vote.is_due and count.winner is None,
    )


async def tally(face: Face, vote_id: str) -> Tally:
    store = await connect(face)
    return await tally_of(store, await _find(store, vote_id, ballots=True))


async def decision(face: Face, vote_id: str, timeout: Duration | None) -> Decision | None:
    store, limit = await connect(face), patience(timeout)
    entry_id = entry_id_of(store.keyring, vote_id)
    await waiting.refuse_uncommitted(face, [entry_id])
    deadline = time.monotonic() + limit

    async def exists() -> bool:
        return bool((await records(store, [entry_id]))[entry_id])

    # A `@propose` may be about to open it. With no end to the wait, a mistyped id would never show.
    if not await waiting.poll_until(face, exists, limit if limit < math.inf else 0):
        advice = "" if limit < math.inf else " To wait for it to be proposed, give a timeout."
        raise InvalidInput(f"{_unknown(vote_id)}{advice}")
    try:
        answer = (await waiting.wait_for(face, [entry_id], max(deadline - time.monotonic(), 0)))[entry_id]
    except TaskTimeout:
        return None
    assert isinstance(answer, Answer)
    return await counting.decision_in(store, answer.outputs[0])


class Votes:
    """In a handler these act as its agent, and elsewhere as this peer."""

    def propose(
        self,
        id: str,
        question: str,
        options: Sequence[str] = Motion.options,
        *,
        quorum: int,
        owner: Any = None,
        **more: Unpack[ProposalOptions],
    ) -> Proposal:
        """Opens a vote. If one has that id already, it gives that one's proposal."""
        return block(propose(BLOCKING, Motion(id, question, options, quorum=quorum, **more), owner))

    async def apropose(
        self,
        id: str,
        question: str,
        options: Sequence[str] = Motion.options,
        *,
        quorum: int,
        owner: Any = None,
        **more: Unpack[ProposalOptions],
    ) -> Proposal:
        return await propose(AWAITING, Motion(id, question, options, quorum=quorum, **more), owner)

    def cast(self, id: str, option: str) -> None:
        """Casts a ballot. A late or a second one raises BallotRefused."""
        block(cast(BLOCKING, id, option))

    async def acast(self, id: str, option: str) -> None:
        await cast(AWAITING, id, option)

    def tally(self, id: str) -> Tally:
        return block(tally(BLOCKING, id))

    async def atally(self, id: str) -> Tally:
        return await tally(AWAITING, id)

    def decision(self, id: str, timeout: Duration | None = None) -> Decision | None:
        """Waits for the vote to end. None if it is still open after `timeout`.

        With a `timeout`, it also waits for the vote to be proposed.
        """
        return block(decision(BLOCKING, id, timeout))

    async def adecision(self, id: str, timeout: Duration | None = None) -> Decision | None:
        return await decision(AWAITING, id, timeout)

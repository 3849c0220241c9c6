"""A vote, with its ballots as an audit."""

from ...coordination.counting import Cast, Vote, proposal_in
from ...coordination.proposals import Decision
from ...exceptions import EntryRejected
from ...space.entries import entry_type
from ...space.faces import block
from ...space.listing import Described
from ..console.figures import age
from ..tasks import display, rows
from . import gathered
from .gathered import Row

MOST_OPTIONS = 10


def _stored(entry: Described) -> tuple[Decision | None, str]:
    """Its decision, if that is still kept, and who signed it."""
    store, described = rows.store(), entry_type(Decision)
    for opened in filter(None, block(store.load(entry.answers[:1], whole=False))):
        block(store.check_writer(opened))
        if (opened.header.type, opened.header.answers) != (described.name, entry.id):
            raise EntryRejected("its decision is that of another vote")
        return described.decode(gathered.whole(opened).payload), opened.writer
    return None, ""


def _ballot(cast: Cast, *, private: bool) -> Row:
    quotes = cast.signer and not cast.voter  # It was opened and found wanting, so the reason may quote it.
    refusal = "it is no valid ballot of this vote" if quotes and not private else cast.refusal
    return {
        "signer": display.clip(cast.signer, 200),
        "voter": display.clip(cast.voter, 200),
        "option": display.clip(cast.option, 80) if private else "",
        "refusal": display.clip(refusal, 300),
    }


def _outcome(vote: Vote, winner: str | None, stored: Decision | None) -> str:
    if stored:
        return "undecided" if stored.winner is None else "decided"
    if not vote.gathering.is_open:
        return vote.gathering.state
    return "counting" if winner is not None or vote.is_due else "open"


def describe(entry: Described, most: int, *, private: bool) -> Row:
    store, opened = rows.store(), gathered.whole(entry.opened)
    vote = Vote(gathered.read(entry, most), opened, proposal_in(store, opened))
    count, (stored, clerk) = block(vote.count(store)), _stored(entry)
    complete = len(count.ballots) == vote.gathering.count
    found: Row = {
        "outcome": _outcome(vote, count.winner, stored),
        "proposer": display.clip(opened.writer, 200),
        "clerk": display.clip(clerk, 200),
        "quorum": vote.proposal.quorum,
        "cast": vote.gathering.count,
        "counted": len(stored.ballots if stored else count.counted),
        "ballots": [_ballot(each, private=private) for each in count.ballots],
        "partial": not complete,
        # As when a voter has since been revoked, or another peer's clerk has miscounted.
        "disputed": bool(stored)
        and (complete or count.winner is not None)
        and stored != vote.decision(count),
        "closes": age(gathered.seconds_left(vote.gathering)),
        "ended": entry.ended and age((display.now() - entry.ended) / display.SECOND),
    }
    if not private:
        return found
    tally = stored.tally if stored else vote.tally(count.counted)
    leading = sorted(tally.items(), key=lambda each: -each[1])[:MOST_OPTIONS]
    winner = stored and stored.winner
    return found | {
        "name": display.clip(vote.proposal.id, 120),
        "question": display.clip(vote.proposal.question, 300),
        "tally": [(display.clip(option, 80), votes, option == winner) for option, votes in leading],
        "more_options": len(tally) - len(leading),
    }

"""Votes, epochs, joins and reactions that a second peer takes part in."""

import pytest

from agentspaces_django import Contribution, Motion, fleet, status
from agentspaces_django.coordination import counting
from agentspaces_django.coordination.proposals import CLERK, Ballot, Casting, Proposal, entry_id_of
from agentspaces_django.exceptions import EntryRejected, NotPermitted
from agentspaces_django.models import Pause
from agentspaces_django.space import takes
from agentspaces_django.space.drafts import Draft
from agentspaces_django.space.entries import entry_type
from agentspaces_django.space.envelope import Header, new_id
from agentspaces_django.space.faces import block
from agentspaces_django.space.filters import Filter
from agentspaces_django.space.lanes import Lane
from agentspaces_django.space.verdicts import TAKE, VOTE, WRITE
from agentspaces_django.trust import peers
from tests.coordination import test_aggregates, test_reactions
from tests.coordination.agents import stop
from tests.coordination.test_joins import Names, Summary, merger
from tests.coordination.test_reactions import Note
from tests.coordination.test_reducers import Sale, sell, till
from tests.coordination.test_votes import judges, recorder
from tests.support import until
from tests.trust.parts import admit, grant, store


def act(peer, what, agent=""):
    return block(peer.store.write(what.drafts(peer.store.keyring, Header(new_id(), "", "", {}, agent=agent))))


def cast(peer, agent, option):
    """It claims a ballot for each agent, whatever it has been granted."""
    assert act(peer, Casting(Ballot(id="v", option=option), "votes", f"{peer.name}/{agent}"), agent) == [
        "new"
    ]


def draft_of(entry, space, **header):
    described = entry_type(type(entry))
    return Draft(Header(new_id(), space, described.name, {}, **header), described.encode(entry))


def write(peer, entry, space="work"):
    block(peer.store.write([draft_of(entry, space)]))


def decide(peer, **changes):
    """As the peer's clerk, it stores the decision of vote v."""
    lane = Lane(
        "votes", "fleet.Proposal", Filter(entry_type(Proposal).schema), f"{peer.name}/{CLERK}", "count"
    )
    [claim] = until(lambda: block(lane.claim(peer.store, 1, 60, 1))[0])
    vote = block(counting.read(peer.store, entry_id_of(peer.store.keyring, "v")))
    decision = vote.decision(block(vote.count(peer.store))).model_copy(update=changes)
    draft = draft_of(decision, "votes", answers=claim.id, agent=CLERK)
    assert block(takes.complete(peer.store, [takes.Completion(claim, [draft])])) == ["ok"]
    return decision


def revoke(peer):
    peers.set_revoked(peer.peer, True)
    until(lambda: not block(store().verdict(peer.name, WRITE, "work")).allowed)


def refusals():
    return [each.refusal for each in fleet.votes.tally("v").ballots]


@pytest.fixture
def no_local_clerk(settings):
    Pause.objects.create(group=settings.AGENTSPACES["GROUP"], agent=f"local/{CLERK}")


def test_another_peer_has_one_ballot_but_for_agents_that_a_grant_names(visitor, run):
    other = visitor()
    grant(f"{other.name}/named", VOTE, "votes"), grant(other.name, VOTE, "votes")
    grant(f"{other.name}/second", VOTE, "elsewhere")
    fleet.votes.propose("v", "Ship it?", quorum=3)
    for agent in ("first", "second", "third", "named"):
        cast(other, agent, "reject")
    assert refusals() == ["", *[f"{other.name} had already voted"] * 2, ""]
    run(recorder())
    assert fleet.votes.decision("v", timeout=0.1) is None
    fleet.votes.cast("v", "approve")
    assert fleet.votes.decision("v", timeout=20).ballots == {
        other.name: "reject",
        f"{other.name}/named": "reject",
        "local": "approve",
    }


def test_in_another_peers_vote_this_peers_judges_have_one_ballot(visitor, run):
    other = visitor()
    run(*judges("approve", "approve"))
    act(other, Motion("v", "Ship it?", quorum=2))
    until(refusals)
    cast(other, "own", "approve")
    assert set(fleet.votes.decision("v", timeout=20).ballots) == {"local", f"{other.name}/own"}


def test_a_restricted_space_counts_only_those_who_may_vote(visitor, run):
    voter, outsider = visitor(), visitor()
    grant("local", WRITE, "votes"), grant("local", TAKE, "votes"), grant(voter.name, VOTE, "votes")
    admit("allowlist", "votes")
    run(*judges("approve"))
    act(outsider, Motion("theirs", "Ship it?", quorum=1))
    [dead] = until(status.dead_letters)
    assert "no current space-write grant" in dead["reason"]
    assert fleet.votes.tally("theirs").ballots == []

    fleet.votes.propose("v", "Ship it?", quorum=2)
    cast(outsider, "judge", "reject")
    cast(voter, "judge", "approve")
    assert fleet.votes.decision("v", timeout=20).tally == {"approve": 2, "reject": 0}
    assert f"{outsider.name}/judge has no current vote grant for 'votes'" in refusals()


def test_without_a_grant_this_peer_can_neither_propose_nor_vote(visitor):
    other = visitor()
    grant(other.name, WRITE, "votes")
    admit("allowlist", "votes")
    act(other, Motion("v", "Ship it?", quorum=1))
    with pytest.raises(NotPermitted, match="vote on 'votes' is not permitted"):
        fleet.votes.cast("v", "approve")
    with pytest.raises(NotPermitted, match="space-write on 'votes' is not permitted"):
        fleet.votes.propose("w", "Ship it?", quorum=1)


def test_a_revoked_peers_ballot_stops_counting_but_a_decision_stands(visitor, run):
    early, late = visitor(), visitor()
    fleet.votes.propose("v", "Ship it?", quorum=2)
    cast(early, "judge", "reject")
    revoke(early)
    cast(late, "judge", "approve")
    run(recorder())
    assert fleet.votes.decision("v", timeout=0.1) is None
    fleet.votes.cast("v", "approve")
    decision = fleet.votes.decision("v", timeout=20)
    assert decision.ballots == {late.name: "approve", "local": "approve"}
    revoke(late)
    assert fleet.votes.decision("v") == fleet.votes.tally("v").decision == decision
    assert ["revoked" in each for each in refusals()] == [True, True, False]


def test_another_peers_clerk_is_believed_if_the_ballots_bear_it_out(visitor, no_local_clerk, run):
    other, heard = visitor(), recorder()
    run(heard)
    fleet.votes.propose("v", "Ship it?", quorum=1)
    fleet.votes.cast("v", "approve")
    decision = decide(other)
    assert fleet.votes.decision("v", timeout=20) == decision
    assert until(lambda: heard.heard) == [decision]


@pytest.mark.parametrize(
    "changes", [{"winner": "reject"}, {"winner": None}, {"tally": {"approve": 9}}, {"subject": "another"}]
)
def test_a_miscount_by_another_peers_clerk_is_rejected_and_can_be_audited(
    visitor, no_local_clerk, run, changes
):
    other, heard = visitor(), recorder()
    run(heard)
    fleet.votes.propose("v", "Ship it?", quorum=1)
    fleet.votes.cast("v", "approve")
    decide(other, **changes)
    with pytest.raises(EntryRejected, match="do not bear out"):
        fleet.votes.decision("v", timeout=20)
    assert "do not bear out" in until(status.dead_letters)[0]["reason"]
    audit = fleet.votes.tally("v")
    assert (heard.heard, audit.decision, audit.open) == ([], None, False)
    assert audit.counts == {"approve": 1, "reject": 0}


@pytest.mark.parametrize("opens", [False, True])
@pytest.mark.parametrize("barred", ["revoked", "ungranted"])
def test_a_barred_peers_contribution_is_left_out_even_if_it_opened_the_epoch(visitor, run, opens, barred):
    other, cls = visitor(), test_aggregates.listener()
    stop(run(cls))
    if not opens:
        fleet.aggregates.contribute("e", 10, expected=3)
    act(other, Contribution("e", 1000, expected=3))
    for value in [10, 30] if opens else [30]:
        fleet.aggregates.contribute("e", value)
    if barred == "revoked":
        revoke(other)
    else:
        grant("local", WRITE, "aggregates"), grant("local", TAKE, "aggregates")
        admit("allowlist", "aggregates")
    run(cls)
    assert until(lambda: cls.heard or status.dead_letters()) == [fleet.aggregates.estimate("e")]
    assert cls.heard[0].values == [10, 30]


def test_a_revoked_peers_entry_is_a_dead_letter_that_reinstating_it_mends(visitor, run):
    other, cls = visitor(), test_reactions.listener("wary")
    stop(run(cls))
    write(other, Note(text="theirs"))
    test_reactions.write("ours")
    revoke(other)
    run(cls)
    [dead] = until(status.dead_letters)
    assert "revoked" in dead["reason"]
    assert until(lambda: cls.heard) == ["ours"]
    peers.set_revoked(other.peer, False)
    assert fleet.task(dead["task"]).retry()
    assert until(lambda: cls.heard[1:]) == ["theirs"]


def test_a_revoked_peers_part_takes_no_place_in_a_join(visitor, run):
    other, cls = visitor(), merger()
    stop(run(cls))
    write(other, Summary(doc=1, text="theirs"))
    revoke(other)
    for entry in (Names(doc="1"), Summary(doc=1, text="ours")):
        fleet.space("work").write(entry)
    run(cls)
    assert "revoked" in until(status.dead_letters)[0]["reason"]
    assert until(lambda: getattr(cls, "summary", None)).text == "ours"


def test_a_join_does_not_fire_with_a_part_whose_peer_was_revoked_meanwhile(visitor, run):
    other, cls = visitor(), merger()
    run(cls)
    for entry in (Summary(doc=1), Summary(doc=2), Names(doc="2")):
        write(other, entry)
    until(lambda: cls.fired)
    revoke(other)
    fleet.space("work").write(Names(doc="1"))
    assert "The join was rejected" in until(status.dead_letters)[0]["reason"]
    assert len(cls.fired) == 1


def test_a_revoked_peers_element_is_not_folded(visitor, run):
    other = visitor()
    sell("a", [1], space="work")
    write(other, Sale(shop="a", amount=1000))
    [last] = sell("a", [2], space="work")
    revoke(other)
    run(till())
    assert last.result(20).amounts == [1, 2]
    assert "revoked" in until(status.dead_letters)[0]["reason"]

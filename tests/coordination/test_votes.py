import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import transaction
from pydantic import BaseModel

from agentspaces_django import (
    Decision,
    Entries,
    Motion,
    Proposal,
    agent,
    ballot,
    fleet,
    on_decision,
    propose,
    status,
    take,
)
from agentspaces_django.exceptions import BallotRefused, InvalidInput, KeyConflict, NotCommitted, TaskFailed
from agentspaces_django.models import Pause
from tests.coordination.agents import apart, stop
from tests.support import until


class Finding(BaseModel):
    finding_id: str | None = None
    severity: str = "high"


def judge(name, says, prefix=""):
    @agent(name=name)
    class Judge:
        @ballot(prefix)
        async def vote(self, proposal: Proposal) -> str | None:
            return says

    return apart(Judge)


def judges(*says):
    return [judge(f"judge{index}", each) for index, each in enumerate(says)]


def recorder(prefix=""):
    @agent
    class Recorder:
        heard = []

        @on_decision(prefix)
        def record(self, decision: Decision):
            self.heard.append(decision)

    return Recorder


@pytest.mark.parametrize(
    ("says", "winner", "tally"),
    [
        (["approve"] * 3, "approve", {"approve": 3, "reject": 0}),
        (["reject", "approve", ' "Reject".\n'], "reject", {"approve": 1, "reject": 2}),
    ],
)
def test_judges_decide(run, says, winner, tally):
    heard = recorder()
    run(*judges(*says), heard)
    fleet.votes.propose("v", "Ship it?", quorum=3, subject=Finding(finding_id="7"))
    decision = fleet.votes.decision("v", timeout=20)
    assert (decision.winner, decision.tally, decision.subject["finding_id"]) == (winner, tally, "7")
    assert until(lambda: heard.heard) == [decision]
    audit = fleet.votes.tally("v")
    assert sorted(each.signer for each in audit.ballots) == ["local/judge0", "local/judge1", "local/judge2"]
    assert (audit.open, audit.decision) == (False, decision)


def test_a_tie_stays_open_until_it_is_broken_and_then_nothing_changes(run):
    run(*judges("approve", "reject", None))
    fleet.votes.propose("v", "Ship it?", quorum=2)
    until(lambda: len(fleet.votes.tally("v").ballots) == 2)
    assert fleet.votes.decision("v", timeout=0.1) is None
    assert fleet.votes.tally("v").open
    fleet.votes.cast("v", "reject")
    decision = fleet.votes.decision("v", timeout=20)
    assert decision.ballots == {"local/judge0": "approve", "local/judge1": "reject", "local": "reject"}
    assert fleet.votes.propose("v", "Really?", quorum=2).question == "Ship it?"
    assert fleet.votes.decision("v") == decision


def test_a_vote_that_runs_out_of_time_fires_without_a_winner(run):
    heard = recorder()
    run(heard)
    fleet.votes.propose("v", "Anyone?", quorum=2, lease="300ms")
    [decision] = until(lambda: heard.heard)
    assert (decision.id, decision.winner) == ("v", None)
    with pytest.raises(BallotRefused, match="is over"):
        fleet.votes.cast("v", "approve")


def test_an_endless_wait_for_an_unknown_vote_says_how_to_wait_for_it():
    with pytest.raises(InvalidInput, match=r"no vote 'v'.*give a timeout"):
        fleet.votes.decision("v")
    with pytest.raises(InvalidInput, match=r"no vote 'v'.*too long ago\.$"):
        fleet.votes.decision("v", timeout=0)


def test_ballots_are_refused_clearly():
    fleet.votes.propose("v", "Which?", ["red", "green"], quorum=2)
    with pytest.raises(InvalidInput, match="There is no vote 'w'"):
        fleet.votes.cast("w", "red")
    with pytest.raises(InvalidInput, match=r"'gren' is not an option of vote 'v'. Did you mean 'green'"):
        fleet.votes.cast("v", "gren")
    fleet.votes.cast("v", "red")
    with pytest.raises(BallotRefused, match="local has already voted"):
        fleet.votes.cast("v", "green")
    assert fleet.votes.tally("v").counts == {"red": 1, "green": 0}
    with pytest.raises(KeyConflict, match="other options"):
        fleet.votes.propose("v", "Which?", ["red", "blue"], quorum=2)


def test_of_racing_ballots_one_counts():
    fleet.votes.propose("v", "Which?", quorum=5)

    def cast(_):
        try:
            return fleet.votes.cast("v", "approve") or 1
        except BallotRefused:
            return 0

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(cast, range(8))) == 1


def test_a_ballot_behind_the_deciding_one_is_refused_before_the_clerk_has_run(run, settings):
    Pause.objects.create(group=settings.AGENTSPACES["GROUP"], agent="local/agentspaces.clerk")
    run(*judges("approve"))
    fleet.votes.propose("v", "Ship it?", quorum=1)
    until(lambda: fleet.votes.tally("v").ballots)
    with pytest.raises(BallotRefused, match="already decided"):
        fleet.votes.cast("v", "reject")
    assert fleet.votes.tally("v").counts == {"approve": 1, "reject": 0}


def test_a_proposer_opens_one_vote_for_each_key(run):
    asked = []

    @agent
    class Reviewer:
        @propose(prefix="fix:", key="finding_id", quorum=1, lease="12h", where="severity=high", concurrency=1)
        def ask(self, finding: Finding) -> str | None:
            asked.append(finding.finding_id)
            return None if finding.finding_id == "skip" else f"Fix {finding.finding_id}?"

    heard, work = recorder("fix:"), fleet.space("work")
    run(Reviewer, heard, judge("mine", "approve", "fix:"), judge("other", "reject", "deploy:"))
    for finding in [
        Finding(finding_id="skip"),
        Finding(finding_id="low", severity="low"),
        Finding(finding_id="7"),
    ]:
        work.write(finding)
    decision = fleet.votes.decision("fix:7", timeout=20)
    assert until(lambda: heard.heard) == [decision]
    assert (decision.id, decision.question, decision.winner) == ("fix:7", "Fix 7?", "approve")
    assert decision.subject == {"finding_id": "7", "severity": "high"}
    work.write(Finding(finding_id="7"))
    work.write(Finding())
    [dead] = until(status.dead_letters)
    assert "no value in its key field 'finding_id'" in dead["reason"]
    assert asked == ["skip", "7"]


def test_an_outside_clients_vote_reaches_only_the_judges_that_ask_for_it(run):
    run(judge("any", "approve"), judge("outward", "reject", "mcp:"))
    fleet.votes.propose("mcp:v@7", "?", quorum=2)
    fleet.votes.propose("v", "?", quorum=1)
    assert fleet.votes.decision("v", timeout=20).ballots == {"local/any": "approve"}
    assert [each.voter for each in until(lambda: fleet.votes.tally("mcp:v@7").ballots)] == ["local/outward"]


def test_a_motion_is_committed_with_the_completion(run):
    @agent
    class Mover:
        @take
        def move(self, finding: Finding) -> Entries:
            return Entries(Motion("a", "A?", quorum=1), Motion(finding.finding_id, "B?", quorum=1))

    run(Mover, *judges("approve"))
    with pytest.raises(TaskFailed, match="None cannot name a vote"):
        fleet.call(Finding(), timeout=20)
    with pytest.raises(InvalidInput, match="no vote 'a'"):
        fleet.votes.tally("a")
    assert [each.question for each in fleet.call(Finding(finding_id="b"), timeout=20)] == ["A?", "B?"]
    assert [fleet.votes.decision(each, timeout=20).winner for each in "ab"] == ["approve"] * 2


def test_a_judge_that_was_down_votes_on_what_is_still_open(run):
    [cls] = judges("approve")
    stop(run(cls))
    fleet.votes.propose("v", "Ship it?", quorum=1)
    run(cls)
    assert fleet.votes.decision("v", timeout=20).winner == "approve"


def test_entries_that_only_look_like_a_vote_fire_nothing(run):
    heard = recorder()
    run(heard)
    fleet.space("votes").write(Decision(id="v", winner="approve", tally={}, ballots={}, question="?"))
    [dead] = until(status.dead_letters)
    assert "it is not the decision of vote 'v'" in dead["reason"]
    assert heard.heard == []


def test_a_proposal_shares_its_transactions_fate(run):
    run(*judges("approve"))
    with pytest.raises(NotCommitted), transaction.atomic():
        fleet.votes.propose("dropped", "?", quorum=1)
        fleet.votes.decision("dropped")
    with transaction.atomic():
        fleet.votes.propose("kept", "?", quorum=1)
    assert fleet.votes.decision("kept", timeout=20).winner == "approve"
    with pytest.raises(InvalidInput, match="no vote"):
        fleet.votes.decision("dropped")


async def test_the_async_twins():
    await fleet.votes.apropose("v", "?", quorum=2)
    await fleet.votes.acast("v", "reject")
    assert (await fleet.votes.atally("v")).counts["reject"] == 1
    assert await fleet.votes.adecision("v", timeout=0) is None


def test_the_vote_tools_act_as_the_calling_agent(run, configure, model):
    assert fleet.capability_tools().definitions() == []
    configure(CAPABILITY_TOOLS={"VOTE": True})

    @agent
    class Delegate:
        @take
        def act(self, finding: Finding) -> list[dict]:
            calls = [
                ("cast_ballot", {"id": "v", "option": "yes"}),
                ("propose_vote", {"id": "v", "question": "?", "options": ["yes"], "quorum": 1}),
                ("propose_vote", {"id": "v", "question": "?", "options": ["yes", "no"], "quorum": 1}),
                ("cast_ballot", {"id": "v", "option": "maybe"}),
                ("cast_ballot", {"id": "v", "option": "Yes"}),
                ("cast_ballot", {"id": "v", "option": "no"}),
                ("read_tally", {"id": "v"}),
                ("read_decision", {"id": "v"}),
                ("contribute", {"epoch": "e", "value": 1}),
            ]
            return [json.loads(fleet.capability_tools().call(name, json.dumps(said))) for name, said in calls]

    run(Delegate)
    unknown, one_option, opened, wrong, cast, second, tally, decision, off = fleet.call(Finding(), timeout=20)
    assert "no vote 'v'" in unknown["error"]
    assert "2 to 100 different texts" in one_option["error"]
    assert "not an option" in wrong["error"]
    assert "local/delegate has already voted" in second["error"]
    assert "no tool 'contribute'" in off["error"]
    assert (opened["id"], cast["cast"], tally["tally"], decision["winner"]) == (
        "v",
        "yes",
        {"yes": 1, "no": 0},
        "yes",
    )
    assert fleet.votes.decision("v").ballots == {"local/delegate": "yes"}

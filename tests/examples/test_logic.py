import pytest

from agentspaces_django import Decision, Proposal, fleet, status
from agentspaces_django.testing import HttpError
from examples import NAMES
from examples.scripts import asked, structured
from tests.examples.accounts import account


@pytest.mark.parametrize("name", NAMES)
def test_it_prints_what_the_readme_shows(example, fleet_test, capsys, name):
    example(name).main()

    assert capsys.readouterr().out == account(name)
    assert fleet_test.errors == []


def test_a_judge_that_answers_off_the_ballot_is_corrected(example, fleet_test):
    judges = example("judges")
    fleet_test.model.reply("I would rather not say.")

    assert fleet.votes.decision(fleet.call(judges.ANSWERS[0]).id).tally == {"pass": 3, "fail": 0}
    assert len(fleet_test.model.requests) == 4


def test_only_the_winning_model_is_asked_and_the_next_cheapest_follows_a_failure(
    example, fleet_test, monkeypatch
):
    auction = example("auction")
    for name in ("small", "reader", "writer"):
        monkeypatch.setenv(f"{name.upper()}_MODEL", name)
    fleet_test.model.reply(HttpError(500, headers={"x-should-retry": "false"}))

    assert fleet.call(auction.PROMPTS["A short question"]).by == "writer"
    assert [each["model"] for each in fleet_test.model.requests] == ["small", "writer"]


def test_extractors_that_agree_hold_no_vote(example, fleet_test):
    fleet.space("work").write(example("ensemble").INVOICES[0])
    fleet_test.drain()

    assert len(fleet_test.model.requests) == 3
    assert fleet.space("votes").read_all(Decision) == []


def test_extractors_that_never_agree_leave_the_total_undecided(example, fleet_test):
    ensemble, work = example("ensemble"), fleet.space("work")
    amounts = {"Look for": "1.00", "Work it": "2.00", "Think of": "3.00"}
    fleet_test.model.script = lambda request: structured(
        next(amount for words, amount in amounts.items() if words in asked(request)[0])
    )
    work.write(ensemble.INVOICES[0])

    fleet_test.drain()
    assert work.read(ensemble.Total) is None
    fleet_test.drain(time_out=True)
    assert work.read(ensemble.Total).amount is None


@pytest.mark.parametrize("remarks", [[], [{"problem": "A typo.", "severity": "low"}]])
def test_a_change_with_no_high_finding_is_put_to_no_one(example, fleet_test, capsys, remarks):
    reviewer = example("reviewer")
    fleet_test.model.reply(structured(remarks))

    reviewer.main()
    fleet_test.drain()

    assert capsys.readouterr().out.startswith(f"Findings: {len(remarks)}\n")
    assert fleet.space("votes").read_all(Proposal) == []
    assert len(fleet_test.model.requests) == 1


def test_batches_stay_apart_and_a_crash_counts_no_review_twice(example, fleet_test):
    documents = example("documents")
    fleet_test.crash(after_model_calls=3)
    fleet.submit(documents.Batch(name="one", texts=["It broke.", "It works."]))
    fleet.submit(documents.Batch(name="two", texts=["It came late."]))
    fleet_test.drain()

    digests = sorted(fleet.space("work").read_all(documents.Digest), key=lambda each: each.count)
    assert [(each.reviews, each.pleased.total()) for each in digests] == [
        ({"delivery": 1}, 0),
        ({"quality": 2}, 1),
    ]
    assert (len(fleet_test.model.requests), status.dead_letters()) == (6, [])

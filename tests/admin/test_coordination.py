"""The panels and pages of votes, joins, auctions and epochs."""

import re
import threading

import msgpack
import pytest

from agentspaces_django import Proposal, agent, ballot, fleet, status
from agentspaces_django.admin.console import live, reading
from agentspaces_django.admin.coordination import panels
from agentspaces_django.coordination.proposals import entry_id_of
from agentspaces_django.models import Pause, SpaceRule
from agentspaces_django.space.link import BlockingLink
from tests.admin.coordination_scenes import (
    MARKUP,
    Job,
    Names,
    Summary,
    bidder,
    key,
    linked,
    merger,
    page,
    panel,
    store,
    write,
)
from tests.coordination.agents import apart
from tests.support import until

PANELS = ("votes", "joins", "auctions", "epochs")


@pytest.fixture
def reader(staff):
    return staff("view_fleet", "read_payloads")


@pytest.fixture
def viewer(staff):
    return staff("view_fleet")


def judge(name, option):
    @agent(name=name)
    class Judge:
        @ballot
        def judge(self, proposal: Proposal) -> str:
            return option

    return apart(Judge)


def open_joins():
    return sum(each.size for topic, each in status.survey().topics.items() if "fleet.Join" in topic)


def test_with_nothing_to_show_there_are_no_panels(reader, run):
    run(merger(), bidder("cheap", lambda: 1))
    shown = reader.get("/admin/agentspaces_django/fleet/").text
    assert [name for name in PANELS if f'id="panel-{name}"' in shown] == []


def test_an_open_vote_shows_its_content_only_to_those_who_may_read_payloads(reader, viewer):
    fleet.votes.propose(f"secret-id{MARKUP}", f"secret-question{MARKUP}", [f"secret{MARKUP}", "no"], quorum=2)
    fleet.votes.cast(f"secret-id{MARKUP}", f"secret{MARKUP}")

    shown = panel(reader, "votes")
    assert f"secret-id{MARKUP} secret-question{MARKUP} by local in votes open closes in 59 min" in shown
    assert f"secret{MARKUP} 1 no 0 1 counted, quorum 2" in shown
    assert f"local local secret{MARKUP} yes" in linked(reader, "votes")
    for shown in (panel(viewer, "votes"), linked(viewer, "votes")):
        assert "local local yes" in shown
        assert "secret" not in shown
    assert panel(reader, "untaken") == ""


def test_a_decided_vote_stays_with_its_ballots_which_are_checked_afresh(reader, run, shared_redis):
    run(judge("a", "approve"), judge("b", "approve"), judge("c", "reject"))
    fleet.votes.propose("release", "Ship it?", quorum=3)
    assert fleet.votes.decision("release", 20).winner == "approve"

    shown = panel(reader, "votes")
    assert re.search(r"decided \d+ s ago approve 2 reject 1 3 counted", shown)
    assert "local/c local/c reject yes" in shown
    assert "Counted by local/agentspaces.clerk" in linked(reader, "votes")
    assert panel(reader, "untaken") == ""
    assert "Decisions of votes" in panel(reader, "kept")

    assert "bear this out" not in shown
    shared_redis.client.hdel(key(shared_redis, f"parts:{entry_id_of(store().keyring, 'release')}"), "1")
    assert "do not bear this out" in panel(reader, "votes")


def test_a_ballot_that_does_not_count_says_why(reader, shared_redis):
    fleet.votes.propose("v", "Well?", quorum=5)
    fleet.votes.cast("v", "approve")
    vote = entry_id_of(store().keyring, "v")
    parts, record = key(shared_redis, f"parts:{vote}"), key(shared_redis, f"r:{vote}")
    first = shared_redis.client.hget(parts, "1")
    shared_redis.client.hset(
        parts, mapping={"2": first, "3": b"\xc1", "4": first[:-1] + bytes([first[-1] ^ 1])}
    )
    said = msgpack.unpackb(shared_redis.client.get(record))
    said["gathers"]["count"] = 4
    shared_redis.client.set(record, msgpack.packb(said))

    shown = panel(reader, "votes")
    assert "approve 1 reject 0" in shown
    assert "local local approve no local had already voted" in shown
    assert "Not verified – – no it is not an envelope" in shown
    assert "Not verified – – no it is not the entry that was signed" in shown


def test_bad_entries_keep_their_rows_beside_good_ones(reader, shared_redis):
    for name in ("good", "tampered", "damaged"):
        fleet.votes.propose(name, "Well?", quorum=1)
    fleet.space("votes").write(Proposal(id="plain", question="Well?", options=["a", "b"], quorum=1))
    tampered, damaged = (entry_id_of(store().keyring, name) for name in ("tampered", "damaged"))
    shared_redis.client.set(key(shared_redis, f"e:{tampered}"), b"junk")
    record = key(shared_redis, f"r:{damaged}")
    said = msgpack.unpackb(shared_redis.client.get(record))
    said["gathers"]["due"] = "soon"
    shared_redis.client.set(record, msgpack.packb(said))

    shown = panel(reader, "votes")
    for part in (
        "good Well?",
        "Rejected, as it is not an envelope",
        "It is malformed",
        "written like any entry",
    ):
        assert part in shown
    SpaceRule.objects.create(name="votes", admission="allowlist")
    until(lambda: "no current space-write grant" in panel(reader, "votes"))
    assert "good" not in panel(reader, "votes")


def test_an_open_join_shows_what_it_has_and_lacks(reader, viewer, run):
    run(merger(within="2h"))
    write(Summary(doc=f"secret{MARKUP}", text=f"secret-text{MARKUP}"))
    until(open_joins)

    assert f"secret{MARKUP} for local/merger.merge summary names 1 h 59 min" in panel(reader, "joins")
    shown = linked(reader, "joins")
    assert "Join gathering" in shown
    assert "Has summary Lacks names" in shown
    assert f"secret-text{MARKUP}" in shown
    for shown in (panel(viewer, "joins"), linked(viewer, "joins")):
        assert "names" in shown
        assert "secret" not in shown
    assert "for local/merger.merge gathering work" in page(reader, "tasks", agent="merger")

    write(Names(doc=f"secret{MARKUP}"))
    until(lambda: panel(reader, "joins") == "")


def test_the_key_of_a_join_that_timed_out_is_for_those_who_may_read_payloads(viewer, run):
    run(merger(within="10ms"))
    write(Summary(doc="secret"))
    until(status.dead_letters)
    assert "secret" not in page(viewer, "dead_letters")


def test_more_joins_cost_no_more_calls_and_tabs_share_them(reader, run, monkeypatch):
    run(merger())
    calls, call, here = [], BlockingLink.call, threading.current_thread()

    def counting(self, script, *args, **options):
        if threading.current_thread() is here:
            calls.append(script)
        return call(self, script, *args, **options)

    def draw():
        calls.clear()
        return live.fragments["panel.joins"].html(reader.user, {}), list(calls)

    monkeypatch.setattr(BlockingLink, "call", counting)
    monkeypatch.setattr(reading, "SHARED_FOR", 60)
    costs = []
    for count in (panels.ROWS, 150):
        write(*(Names(doc=str(number)) for number in range(count)))
        until(lambda count=count: open_joins() == count)
        reading.read(fresh=True)
        html, made = draw()
        assert f"{count} for local/merger.merge" in html
        assert draw() == (html, [])
        costs.append(made)
    assert costs[0] == costs[1]


def test_an_auction_shows_its_bids_who_is_awaited_and_then_its_winner(reader, viewer, run):
    go = threading.Event()
    run(
        bidder("dear", lambda: 7.25), bidder("shy", lambda: None), bidder("slow", lambda: go.wait(20) and 3.5)
    )
    task = fleet.submit(Job())
    until(
        lambda: (
            "bidding – local/dear 7.25 local/shy declined No bid yet from local/slow"
            in panel(reader, "auctions")
        )
    )
    go.set()
    assert task.result(20) == "slow"

    assert "done local/slow local/slow 3.5 local/dear 7.25 local/shy declined" in panel(reader, "auctions")
    assert "Winner local/slow Bids local/slow 3.5" in page(reader, "task", task.id)
    assert "7.25" not in panel(viewer, "auctions") + page(viewer, "task", task.id)
    assert "live do auction Job in work" in panel(reader, "agents")
    Pause.objects.create(agent="local/dear")
    until(lambda: "local/dear not standing local/shy standing" in panel(reader, "auctions"))


def test_an_epoch_shows_its_figures_and_whether_it_has_settled(reader, viewer):
    fleet.aggregates.contribute(f"secret{MARKUP}", 10.5, expected=2, quiet="1h")
    assert "collecting settles in" in panel(reader, "epochs")
    fleet.aggregates.contribute(f"secret{MARKUP}", 30)

    figures = "mean 20.25 median 20.25 min 10.5 max 30 sum 40.5"
    assert f"secret{MARKUP} settled 2 of 2 {figures}" in panel(reader, "epochs")
    assert figures in linked(reader, "epochs")
    for shown in (panel(viewer, "epochs"), linked(viewer, "epochs")):
        assert "2 of 2" in shown
        assert "secret" not in shown
        assert "20.25" not in shown


def test_a_large_epoch_is_read_in_part_until_the_clerk_has_summed_it(reader, run, monkeypatch):
    monkeypatch.setattr(panels, "PANEL_PARTS", 2)
    for value in (1, 2, 9):
        fleet.aggregates.contribute("e", value, expected=3)
    assert "sum 3 Of the first 2 only" in panel(reader, "epochs")
    run(merger())
    until(lambda: "sum 12 The latest" in panel(reader, "epochs"))
    assert panel(reader, "untaken") == ""

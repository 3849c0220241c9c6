"""Reactions, reducers and the fleet's own agents, in the console and in `manage.py fleet`."""

import re
from io import StringIO

import msgpack
import pytest
from django.core.management import call_command
from pydantic import BaseModel

from agentspaces_django import Decision, Proposal, agent, ballot, fleet, on_decision, status, take
from agentspaces_django.agents.registry import registry
from agentspaces_django.models import SpaceRule
from agentspaces_django.serving.server import ModelRequest
from agentspaces_django.space.faces import block
from tests.admin.coordination_scenes import (
    Job,
    Sale,
    Summary,
    key,
    merger,
    page,
    panel,
    store,
    till,
    watcher,
    write,
)
from tests.coordination.agents import stop
from tests.support import until


@pytest.fixture
def reader(staff):
    return staff("view_fleet", "read_payloads")


def say(line):
    call_command("fleet", *line.split(), stdout=(out := StringIO()))
    return " ".join(out.getvalue().split())


def handler(method):
    return next(each for each in status.snapshot()["handlers"] if each["method"] == method)


def test_a_reactions_backlog_is_what_it_has_yet_to_read(reader, run):
    cls = watcher()
    stop(run(cls))
    write(Summary(), Summary(), Summary())

    assert re.search(
        r"down see notify Summary in work no worker runs it 3 3 unread \d+ s", panel(reader, "agents")
    )
    assert "local/watcher see notify work Summary down 0 3" in say("status")
    assert panel(reader, "untaken") == ""
    assert "Summary Given to reactions work 3" in panel(reader, "kept")
    run(cls)
    until(lambda: handler("see")["waiting"] == 0)


def test_a_reaction_that_its_agent_has_dropped_is_down_and_then_retired(reader, run, shared_redis):
    stop(run(watcher()))
    decks = key(shared_redis, "decks")
    [old] = shared_redis.client.zrange(decks, 0, -1)

    @agent
    class Watcher:
        @take
        def work(self, job: Job) -> None: ...

    run(Watcher)
    write(Summary())
    until(lambda: handler("see")["state"] == "down")
    assert handler("see")["waiting"] == 1

    shared_redis.client.zincrby(decks, -8 * 86_400_000, old)
    assert re.search(r"retired see notify .* live work take", panel(reader, "agents"))
    assert handler("see")["waiting"] == 0
    assert "Summary work 1" in panel(reader, "untaken")


def test_a_reducers_backlog_counts_those_behind_the_first_of_each_line(reader, run, monkeypatch):
    worker = run(till(where="amount > 0"))
    fleet.call(Sale(shop="a"), timeout=20)
    stop(worker)
    assert panel(reader, "untaken") == ""
    assert "Total States of a reducer" in panel(reader, "kept")

    write(*(Sale(shop=shop, amount=amount) for amount in (0, 1, 1, 1, 1) for shop in "ab"))
    assert (handler("add")["waiting"], handler("add")["unchecked"]) == (0, 10)
    block(registry().agents["till"].handlers[0].lane.sift(store()))
    assert "add reduce work Sale down 0 8 no worker" in say("status")
    monkeypatch.setattr("agentspaces_django.space.backlogs.MOST_ELEMENTS", 2)
    assert "add reduce work Sale down 0 ~8 no worker" in say("status")


def test_requests_that_no_one_serves_yet_are_accounted_for(reader):
    class Query(BaseModel):
        __entry_type__ = "asset.orders"

    fleet.space("data").write(Query())
    fleet.space("model-requests").write(ModelRequest("any"))
    assert panel(reader, "untaken") == ""
    assert re.search("Queries of an asset .* Requests to the model service", panel(reader, "kept"))


def test_deliveries_are_listed_under_their_type_and_their_handler(reader, run):
    run(watcher())
    write(Summary(text="hello"))
    ended = until(lambda: "for local/watcher.see" in (shown := page(reader, "tasks", state="done")) and shown)
    assert ">" not in ended
    for query in ({"type": "Summary"}, {"type": "Summary>local/watcher.see"}, {"agent": "watcher"}):
        assert "for local/watcher.see done" in page(reader, "tasks", space="work", **query)
    assert "for local/watcher.see done" not in page(reader, "tasks", type="Job")


def test_a_stray_delivery_names_the_entry_that_it_stands_for(reader, run):
    run(merger())
    write(Summary())
    [dead] = until(status.dead_letters)

    assert f"Stray entry {dead['task'][:8]} for local/merger.merge" in page(reader, "dead_letters")
    shown = page(reader, "task", dead["task"])
    assert re.search(r"its handler could not use: \w{8} , Summary in work", shown)
    assert "envelope" not in shown
    assert "fleet.Join for local/merger.merge" in say("dead")


def test_the_clerk_is_shown_once_it_has_work_or_is_locked_out(reader, run):
    run(watcher())
    assert "clerk" not in panel(reader, "agents")
    assert "local/agentspaces.clerk count take votes fleet.Proposal live" in say("status")
    SpaceRule.objects.create(name="votes", admission="allowlist")
    until(lambda: re.search("agentspaces.clerk built in .* not permitted count", panel(reader, "agents")))


def test_closing_the_vote_space_names_the_clerk_and_the_judges(run):
    @agent
    class Judge:
        @ballot
        def judge(self, proposal: Proposal) -> str: ...

        @on_decision
        def act(self, decision: Decision) -> Job: ...

    run(Judge)
    assert "only gives local/judge a ballot of its own" in say("grant judge vote votes")
    assert "now shares one ballot" in say("revoke judge vote votes")
    assert "no effect now, as space 'votes' admits every" in say("grant local vote votes")
    say("revoke local vote votes")
    clerk = "local/agentspaces.clerk (space-take), local/agentspaces.clerk (space-write)"
    judge = "local/judge (space-take), local/judge (vote)"
    assert f"'votes': {clerk}, {judge}, local (space-write)." in say("admit votes allowlist")
    assert f"'aggregates': {clerk}, local (space-write)." in say("admit aggregates allowlist")
    assert "'work': local/judge (space-write), local (space-write)." in say("admit work allowlist")
    assert "clerk also needs space-write on 'votes'" in say("grant agentspaces.clerk space-take votes")
    assert "Note" not in say("grant agentspaces.clerk space-write votes")
    assert "judge also needs vote on 'votes'" in say("grant judge space-take votes")


class Broken:
    def permits(self, *question):
        raise OSError


def test_an_entry_is_not_called_rejected_while_the_authorizer_is_undecided(reader, configure):
    task = fleet.submit(Summary(text="secret"), space="work")
    SpaceRule.objects.create(name="work", admission="authorizer")
    configure(AUTHORIZER=f"{__name__}.Broken")

    listed, own = page(reader, "tasks"), page(reader, "task", task.id)
    assert "Not checked yet" in listed
    assert "not known yet whether its writer is permitted" in own
    assert "ejected" not in listed + own
    assert "secret" not in own


@pytest.mark.parametrize(
    "change",
    [
        lambda profile: {"deck": profile["deck"]},
        lambda profile: profile | {"node": 7, "pid": "x"},
        lambda profile: profile | {"started": float("nan")},
        lambda profile: profile | {"started": "today"},
        lambda profile: [profile],
    ],
)
def test_a_malformed_profile_costs_only_its_own_row(reader, run, shared_redis, change):
    run(watcher())
    profiles, keyring = key(shared_redis, "profiles"), store().keyring
    [(process, sealed)] = shared_redis.client.hgetall(profiles).items()
    place = f"process:{process.decode()}"
    changed = change(msgpack.unpackb(keyring.decrypt(place, sealed)))
    shared_redis.client.hset(profiles, process, keyring.encrypt(place, msgpack.packb(changed)))

    assert "see notify" in panel(reader, "agents")
    assert status.processes() == []

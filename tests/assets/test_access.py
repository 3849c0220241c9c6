import secrets
import time

import pytest
from django.contrib.auth.models import Group as Club

from agentspaces_django import agent, asset, fleet, serve_queryset
from agentspaces_django.agents.cards import Card, card_of
from agentspaces_django.agents.directory import publish
from agentspaces_django.agents.registry import registry
from agentspaces_django.assets import catalog, fetching
from agentspaces_django.assets.declarations import fingerprint
from agentspaces_django.exceptions import InvalidInput, NotPermitted, ResultRejected, TaskTimeout
from agentspaces_django.group import Group
from agentspaces_django.models import Operation, Surface
from agentspaces_django.space import takes
from agentspaces_django.space.drafts import Draft
from agentspaces_django.space.envelope import Header, new_id
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.space.hub import hub
from agentspaces_django.space.payloads import dump
from tests.support import until
from tests.trust.parts import admit, grant, may

ADMIN = "/admin/agentspaces_django/"
SERVE = Operation.CONNECTOR_SERVE


def harbour(description="Tide heights"):
    @agent
    class Harbour:
        @asset(description=description)
        def tides(self, port: str = "Brest"):
            return [{"from": "here"}]

    return Harbour


def listed(surface=None):
    return [each.name for each in block(catalog.assets(BLOCKING, surface, fresh=True))]


class Stranger:
    """Another peer that offers `tides`, and answers whether or not it may."""

    def __init__(self, visitor):
        self.name, self.store = visitor.name, visitor.store
        harbour()
        own = card_of(registry().agents["harbour"])
        self.card = Card(self.name, own.name, own.description, (), duties=own.duties)
        deck = block(publish(self.store, [self.card]))
        self.profile = {"node": "stranger", "node_id": "", "host": "", "pid": 0, "deck": deck}

    def go_live(self, children):
        group = Group(self.store.keyring)
        children.callback(group.close)
        hub().soon(lambda: group.presence.describe(**self.profile, started=time.time()))
        group.presence.start()
        until(lambda: self.card.agent in [card.agent for card in fleet.agents()])

    def answer(self, lane):
        [claim], _ = block(lane.claim(self.store, 1, 60, 1))
        header = Header(new_id(), "", "<value>", {}, answers=claim.id, agent="harbour")
        said = {"query": fingerprint("tides", None, b"{}"), "truncated": False, "rows": [{"from": "afar"}]}
        block(takes.complete(self.store, [takes.Completion(claim, [Draft(header, dump(said))])]))


def ask_and_leave():
    with pytest.raises(TaskTimeout) as timed_out:
        fleet.fetch("tides", timeout=0)
    return str(timed_out.value)


def test_another_peers_asset_counts_only_with_its_grant(visitor, children):
    stranger = Stranger(visitor())
    stranger.go_live(children)
    grant(stranger.name, SERVE, "weather")
    assert listed() == []
    with pytest.raises(NotPermitted, match="no current connector-serve grant for 'tides'"):
        fleet.fetch("tides")

    granted = grant(stranger.card.agent, SERVE, "tides")
    assert listed() == ["tides"]
    ask_and_leave()
    stranger.answer(stranger.card.lanes[0])
    assert fleet.fetch("tides") == [{"from": "afar"}]

    granted.delete()
    with pytest.raises(NotPermitted):
        fleet.fetch("tides")


def test_this_peers_asset_goes_before_anothers(visitor, children, run):
    stranger = Stranger(visitor())
    stranger.go_live(children)
    grant(stranger.name, SERVE, "*")
    run(harbour())
    until(lambda: [each.agent for each in fleet.assets()] == ["local/harbour"])
    assert fleet.fetch("tides") == [{"from": "here"}]


def test_rows_from_a_peer_that_was_not_asked_are_rejected_and_not_kept(visitor, run):
    stranger, worker = Stranger(visitor()), run(harbour())
    worker.drain(0)
    worker.join()
    assert "local/harbour is not live" in ask_and_leave()
    stranger.answer(card_of(registry().agents["harbour"]).lanes[0])
    with pytest.raises(ResultRejected):
        fleet.fetch("tides")
    run(harbour())
    assert fleet.fetch("tides") == [{"from": "here"}]


def test_a_caller_that_may_not_write_to_the_space_gets_no_cached_rows(run):
    run(harbour())
    assert fleet.fetch("tides")
    grant("local", Operation.TAKE, "data"), admit("allowlist", "data")
    until(lambda: not may("local", Operation.WRITE, "data"))
    with pytest.raises(NotPermitted, match="space-write"):
        fleet.fetch("tides")


def test_operators_open_a_queryset_and_the_vector_store_to_a_surface(configure, run, staff):
    configure(VECTOR_STORE={"ENABLED": True})
    clubs = serve_queryset("clubs", Club.objects.filter(name=secrets.token_hex()), fields=["name"])
    client = staff("add_allowlistentry", "view_allowlistentry", "add_grant")
    form = client.get(f"{ADMIN}allowlistentry/add/").text
    assert all(f'value="local/{name}"' in form for name in ("clubs", "vector-store"))
    assert 'value="knowledge-base"' in client.get(f"{ADMIN}grant/add/").text

    run(clubs)
    assert listed() == listed(Surface.TOOLS) == ["clubs", "knowledge-base"]
    assert listed(Surface.MCP) == listed(Surface.API) == []
    with pytest.raises(InvalidInput, match=r"no asset 'clubs'\. There are none"):
        block(fetching.fetch(BLOCKING, "clubs", {}, surface=Surface.MCP))
    for name, expected in [("clubs", ["clubs"]), ("vector-store", ["clubs", "knowledge-base"])]:
        client.post(
            f"{ADMIN}allowlistentry/add/", {"surface": "mcp", "name": f"local/{name}", "allowed": "on"}
        )
        until(lambda expected=expected: listed(Surface.MCP) == expected)
    assert block(fetching.fetch(BLOCKING, "clubs", {}, surface=Surface.MCP)) == []


def test_the_console_shows_assets_and_why_one_is_not_served(visitor, run, staff):
    Stranger(visitor())
    run(harbour("<b>Tide</b> heights"))
    page = staff("view_fleet").get(f"{ADMIN}fleet/").text
    panel = page.partition('id="panel-assets"')[2].partition("</section>")[0]
    for said in [
        "&lt;b&gt;Tide",
        "port",
        "local/harbour",
        "300 s, for each owner",
        "no current connector-serve",
    ]:
        assert said in panel


def test_the_console_has_no_panel_without_assets(staff):
    assert 'id="panel-assets"' not in staff("view_fleet").get(f"{ADMIN}fleet/").text

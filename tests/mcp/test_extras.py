"""The discovery and capability tools, which have switches of their own."""

import asyncio

import pytest
from mcp import MCPError

from agentspaces_django import agent, asset, ballot, fleet, on_decision
from agentspaces_django.coordination.proposals import Decision, Proposal
from agentspaces_django.trust import tokens
from tests.api.calling import allow
from tests.discovery.test_embedders import provider  # noqa: F401
from tests.mcp.calling import PATH, connected, eventually
from tests.mcp.test_tools import EXPORTED, refusal


@pytest.fixture
def on_for_models(configure):
    configure(DISCOVERY_TOOLS={"AGENTS": True}, CAPABILITY_TOOLS={"VOTE": True})
    allow("*", surface="tools")


@pytest.fixture
def on_for_clients(on_for_models, configure):
    configure(MCP={"DISCOVERY_TOOLS": True})


async def test_what_models_may_use_is_not_thereby_exported(on_for_models, gate, connect):
    async with connect() as session:
        assert await session.names() == EXPORTED
        for name in ("find_fleet_agents", "propose_vote"):
            with pytest.raises(MCPError, match="no tool"):
                await session.call(name)


async def test_a_search_gives_only_tools_that_the_client_can_call(on_for_clients, gate, connect):
    async def find(question):
        result = await session.call("find_fleet_agents", {"question": question})
        return [each["tool"] for each in result.structured_content["agents"]]

    async with connect() as session:
        assert await session.names() == ["find_fleet_agents", *EXPORTED]
        assert not (await session.call((await find("cook a dish"))[0], {"dish": "pie"})).is_error
        assert set(await find("inspector audit")) <= set(EXPORTED)
        assert "question" in refusal(await session.call("find_fleet_agents", {}))


@pytest.fixture
def paid_embedder(on_for_clients, configure, provider):  # noqa: F811
    configure(EMBEDDER={"TYPE": "openai"}, PROVIDERS={"default": {"BASE_URL": provider.url}})


async def test_a_search_is_charged_to_the_clients_user(paid_embedder, gate, connect, user, provider):  # noqa: F811
    async with connect() as session:
        assert not (await session.call("find_fleet_agents", {"question": "In French"})).is_error
    assert (await fleet.ausage(owner=user)).calls == len(provider.requests) == 2


@pytest.fixture
def library(configure, run):
    @agent
    class Library:
        @asset("books", attempts=1)
        def books(self, shelf: int) -> list[dict]:
            if shelf < 0:
                raise RuntimeError("private detail")
            return [{"title": "Tides", "shelf": shelf}]

    @agent
    class Payroll:
        @asset("salaries")
        def salaries(self) -> list[dict]:
            return [{"private detail": 1}]

    configure(DISCOVERY_TOOLS={"ASSETS": True, "DATA": True}, MCP={"DISCOVERY_TOOLS": True})
    allow("*", surface="tools")
    allow("local/library", surface="mcp")
    run(Library, Payroll)


async def test_only_the_assets_of_exported_agents_are_shown_and_served(library, connect):
    async def fetch(name, **parameters):
        return await session.call("fetch_fleet_data", {"asset": name, "parameters": parameters})

    async with connect() as session:
        listed = (await session.call("list_fleet_assets")).structured_content["assets"]
        assert [each["asset"] for each in listed] == ["books"]
        assert (await fetch("books", shelf=2)).structured_content["rows"] == [{"title": "Tides", "shelf": 2}]
        assert "There is no asset" in refusal(await fetch("salaries"))
        assert "shelf" in refusal(await fetch("books", shelf="top"))
        assert "failed" in refusal(await fetch("books", shelf=-1))


@pytest.fixture
def voting(configure, run):
    decided = []

    @agent
    class Board:
        @ballot("mcp:review:")
        def judge(self, proposal: Proposal) -> str:
            return "soup"

        @on_decision("refund:")
        def pay(self, decision: Decision) -> None:
            decided.append(decision.id)

    tools = {"VOTE": True, "AGGREGATE": True, "SETTLE_TIMEOUT": 5}
    configure(CAPABILITY_TOOLS=tools, MCP={"CAPABILITY_TOOLS": True}, AGGREGATES={"QUIET": 0.01})
    run(Board)
    return decided


MOTION = {"id": "lunch", "question": "What shall we eat?", "options": ["pie", "soup"], "quorum": 1}


async def test_a_client_votes_as_this_peer(voting, connect):
    async with connect() as session:
        assert {"cast_ballot", "propose_vote", "read_decision", "read_tally"} < set(await session.names())
        assert "no vote 'lunch':" in refusal(await session.call("read_tally", {"id": "lunch"}))
        assert not (await session.call("propose_vote", MOTION)).is_error
        assert "exists" in refusal(await session.call("propose_vote", MOTION | {"quorum": 2}))
        assert not (await session.call("cast_ballot", {"id": "lunch", "option": "pie"})).is_error
        assert (await session.call("read_decision", {"id": "lunch"})).structured_content["winner"] == "pie"


async def test_a_client_reaches_only_its_own_votes_and_epochs(
    voting, connect, host, version, user, make_user
):
    token = await asyncio.to_thread(lambda: tokens.issue(make_user()))
    await fleet.votes.apropose("merger", "private detail", ["pie", "soup"], quorum=1, owner=user)
    await fleet.aggregates.acontribute("pay", 100)
    async with connect() as session, connected(f"http://{host}{PATH}", version, token) as other:
        await session.call("propose_vote", MOTION)
        await session.call("contribute", {"epoch": "pay", "value": 1})
        for client, name in [(session, "merger"), (other, "lunch"), (other, f"mcp:lunch@{user.pk}")]:
            for tool, more in [("read_tally", {}), ("read_decision", {}), ("cast_ballot", {"option": "pie"})]:
                assert "There is no vote" in refusal(await client.call(tool, {"id": name, **more}))
        assert not (await other.call("propose_vote", MOTION | {"quorum": 2})).is_error
        await other.call("contribute", {"epoch": "pay", "value": 10})
        own = (await session.call("read_estimate", {"epoch": "pay"})).structured_content
    assert (own["epoch"], own["sum"], (await fleet.aggregates.aestimate("pay")).sum) == ("pay", 1, 100)


async def test_judges_may_serve_clients_who_cannot_pass_a_vote_off_as_the_fleets(voting, connect):
    async with connect() as session:
        await session.call("propose_vote", MOTION | {"id": "refund:7"})
        await session.call("cast_ballot", {"id": "refund:7", "option": "pie"})
        await session.call("propose_vote", MOTION | {"id": "review:7"})
        for name, winner in [("refund:7", "pie"), ("review:7", "soup")]:
            decision = (await session.call("read_decision", {"id": name})).structured_content
            assert (decision["id"], decision["winner"]) == (name, winner)
    await fleet.votes.apropose("refund:8", "Pay?", quorum=1)
    await fleet.votes.acast("refund:8", "approve")
    await eventually(lambda: voting)
    assert voting == ["refund:8"]

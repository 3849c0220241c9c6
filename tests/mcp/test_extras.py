"""The discovery and capability tools, which have switches of their own."""

import pytest
from mcp import MCPError

from agentspaces_django import agent, asset
from tests.api.calling import allow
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
    configure(CAPABILITY_TOOLS={"VOTE": True}, MCP={"CAPABILITY_TOOLS": True})
    run()


async def test_a_client_votes_as_this_peer(voting, connect):
    motion = {"id": "lunch", "question": "What shall we eat?", "options": ["pie", "soup"], "quorum": 1}
    async with connect() as session:
        assert await session.names() == ["cast_ballot", "propose_vote", "read_decision", "read_tally"]
        assert "lunch" in refusal(await session.call("read_tally", {"id": "lunch"}))
        assert not (await session.call("propose_vote", motion)).is_error
        assert "exists" in refusal(await session.call("propose_vote", motion | {"quorum": 2}))
        assert not (await session.call("cast_ballot", {"id": "lunch", "option": "pie"})).is_error
        assert (await session.call("read_decision", {"id": "lunch"})).structured_content["winner"] == "pie"

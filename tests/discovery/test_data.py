import json
import threading

import pytest
from pydantic import BaseModel

from agentspaces_django import agent, asset, current_take, fleet, take
from agentspaces_django.discovery.results import capped
from agentspaces_django.discovery.tools import DiscoveryTools
from agentspaces_django.testing import Call
from tests.support import until

from .parts import allow, answered, ask

ALL = {"AGENTS": True, "ASSETS": True, "DATA": True}


class Need(BaseModel):
    pass


class NoPayroll:
    def allows(self, card, skill):
        return card.name != "payroll"


@pytest.fixture
def serve(run, configure):
    release = threading.Event()

    @agent
    class Shop:
        @asset(description="Orders\x07 that customers placed")
        def orders(self, count: int = 1, cut: bool = False):
            return fleet.Rows([{"n": n, "for": current_take().owner} for n in range(count)], truncated=cut)

        @asset(description="What the warehouse holds")
        def stock(self, hang: bool = False):
            if not (hang and release.wait(30)):
                raise OSError("a password")

    @agent
    class Payroll:
        @asset
        def salaries(self):
            return [{"secret": 1}]

    def serve(tools=None, others=(), **options):
        configure(DISCOVERY_TOOLS=ALL | options, TOOLS=tools or {})
        run(Shop, Payroll, *others)
        return fleet.discovery_tools(owner="7")

    yield serve
    release.set()


def listed(tools, **arguments):
    return [each["asset"] for each in ask(tools, "list_fleet_assets", **arguments)["assets"]]


@pytest.mark.parametrize(
    ("switch", "name"),
    [("AGENTS", "find_fleet_agents"), ("ASSETS", "list_fleet_assets"), ("DATA", "fetch_fleet_data")],
)
def test_each_tool_is_off_until_it_is_turned_on(configure, switch, name):
    assert fleet.discovery_tools().definitions() == []
    assert "no tool" in ask(fleet.discovery_tools(), name)["error"]
    configure(DISCOVERY_TOOLS={switch: True})
    assert [each["function"]["name"] for each in fleet.discovery_tools().definitions()] == [name]


def test_a_model_lists_the_assets_and_fetches_for_the_owner(serve, model):
    tools = serve()
    model.reply(Call("list_fleet_assets"), Call("fetch_fleet_data", {"asset": "orders"}), "Done")
    fleet.chat("Go", tools=tools)
    orders = answered(model.requests[1])["assets"][0]
    assert (orders["asset"], orders["description"]) == ("orders", "Orders that customers placed")
    assert orders["parameters"]["properties"]["count"]["type"] == "integer"
    assert answered(model.requests[2]) == {"rows": [{"n": 0, "for": "7"}]}


def test_a_question_finds_an_asset_that_a_cut_list_left_out(serve):
    tools = serve(MAX_RESULT_CHARS=420)
    assert "1 of 3 shown" in ask(tools, "list_fleet_assets")["truncated"]
    assert listed(tools, question="warehouses")[0] == "stock"


def test_a_question_hides_no_asset(serve):
    tools = serve()
    assert listed(tools, question="zzz") == ["orders", "salaries", "stock"]
    assert listed(tools, question="warehouse") == ["stock", "orders", "salaries"]


def test_a_row_that_is_too_long_by_itself_is_begun(configure):
    configure(DISCOVERY_TOOLS={"MAX_RESULT_CHARS": 200})
    text = capped("rows", [{"text": 'say "tides" ' * 100}, {}], 2, "Narrow it.")
    result = json.loads(text)
    assert 198 < len(text) <= 200
    assert (result["rows"], result["truncated"]) == ([], "0 of 2 shown. Narrow it.")
    assert result["start"].startswith('{"text":"say ')


def test_a_models_fetches_count_towards_its_trees_limit_and_those_of_code_do_not(serve, configure, model):
    @agent
    class Buyer:
        @take
        def buy(self, need: Need):
            reply = fleet.chat("Go", tools=fleet.discovery_tools())
            said = [each["content"] for each in reply.messages if each["role"] == "tool"]
            return ["TREE_CALLS" in each for each in said], len(fleet.fetch("orders", count=5))

    configure(LIMITS={"TREE_CALLS": 2})
    serve(others=[Buyer])
    for _ in range(2):
        model.reply(*[Call("fetch_fleet_data", {"asset": "orders"})] * 3, "Done")
        assert fleet.call(Need(), timeout=20) == [[False, False, True], 5]


def test_rows_are_cut_whole_and_say_so(serve):
    tools = serve(MAX_RESULT_CHARS=200)
    text = tools.call("fetch_fleet_data", '{"asset": "orders", "parameters": {"count": 500}}')
    result = json.loads(text)
    assert 180 < len(text) <= 200
    assert result["rows"] == [{"n": n, "for": "7"} for n in range(len(result["rows"]))]
    assert result["truncated"].startswith(f"{len(result['rows'])} of 500 shown")
    cut_at_source = ask(tools, "fetch_fleet_data", asset="orders", parameters={"cut": True})
    assert cut_at_source["truncated"].startswith("1 of more than 1 shown")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "asset"),
        ({"asset": "x"}, "orders, salaries, stock"),
        ({"asset": "orders", "count": 1}, "count"),
        ({"asset": "orders", "parameters": {"count": "many"}}, "count"),
        ({"asset": "orders", "parameters": {"owner": "8"}}, "owner"),
        ({"asset": "stock"}, "raised OSError."),
    ],
)
def test_mistakes_and_failures_are_told_to_the_model(serve, arguments, said):
    assert said in ask(serve(), "fetch_fleet_data", **arguments)["error"]


def test_a_slow_source_is_an_error(serve):
    result = ask(serve(TIMEOUT=0.05), "fetch_fleet_data", asset="stock", parameters={"hang": True})
    assert "did not answer within 0.05 s" in result["error"]


@pytest.mark.parametrize("by", ["allowlist", "filter"])
def test_an_asset_that_is_withheld_is_neither_shown_nor_served(serve, by):
    if by == "allowlist":
        allow("local/payroll", allowed=False)
    tools = serve({"FILTER": "tests.discovery.test_data.NoPayroll"} if by == "filter" else None)
    assert listed(tools) == ["orders", "stock"]
    error = ask(tools, "fetch_fleet_data", asset="salaries")["error"]
    assert error == "There is no asset 'salaries'. Choose from: orders, stock."


def test_another_surface_goes_by_its_own_allowlist(serve):
    serve()
    outside = DiscoveryTools("mcp")
    assert listed(outside) == []
    assert "There are none" in ask(outside, "fetch_fleet_data", asset="orders")["error"]
    allow("local/payroll", "mcp")
    until(lambda: listed(outside) == ["salaries"])
    assert ask(outside, "fetch_fleet_data", asset="salaries") == {"rows": [{"secret": 1}]}

import asyncio

import pytest
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.testing import Call
from tests.support import until

from .parts import allow, answered, offered, trades, worker

SEARCH = "find_fleet_agents"


class Quest(BaseModel):
    pass


def search(question, **more):
    return Call(SEARCH, {"question": question, "limit": 1, **more})


def today() -> str:
    return "Monday"


@pytest.fixture
def crowded(configure):
    configure(DISCOVERY_TOOLS={"MAX_TOOLS": 3})


def test_a_model_finds_an_agent_among_more_than_a_provider_accepts(topics, run, model):
    def script(request):
        if len(request["messages"]) == 1:
            return search("Put this into French")
        return Call(said["agents"][0]["tool"]) if "agents" in (said := answered(request)) else said["by"]

    run(*trades(), *(worker(f"filler{n}", "Fills in.") for n in range(130)))
    model.script = script
    assert fleet.chat("Go", tools=[fleet.tools(), today]).text == "translator"
    assert list(map(offered, model.requests[:2])) == [
        ["today", SEARCH],
        ["today", SEARCH, "fleet_translator"],
    ]


def test_a_fleet_that_fits_is_offered_whole(configure, run, model):
    configure(DISCOVERY_TOOLS={"MAX_TOOLS": 4})
    run(*trades())
    model.reply("Done")
    fleet.chat("Go", tools=fleet.tools())
    assert len(offered(model.requests[0])) == 4


async def test_the_latest_finds_are_offered_and_earlier_ones_stay_callable(crowded, run, model):
    await asyncio.to_thread(run, *trades())
    model.reply(search("translate"), search("weather"), search("invoices"), Call("fleet_translator"), "Done")
    await fleet.achat("Go", tools=fleet.tools(owner="7"))
    assert offered(model.requests[3]) == [SEARCH, "fleet_bookkeeper", "fleet_forecaster"]
    assert answered(model.requests[4]) == {"by": "translator", "owner": "7"}


def test_a_guess_calls_nothing(crowded, run, model):
    allow("local/extra", allowed=False)
    run(*trades(), worker("extra", "Launches rockets."))
    model.reply(Call("fleet_translator"), search("launches rockets"), Call("fleet_extra"), "Done")
    fleet.chat("Go", tools=fleet.tools())
    assert "no tool" in answered(model.requests[1])["error"]
    assert "extra" not in str(answered(model.requests[2]))
    assert "no tool" in answered(model.requests[3])["error"]


def test_a_find_lasts_into_the_next_prompt_while_it_is_allowlisted(crowded, run, model):
    run(*trades(), worker("extra", "Fills in."))
    model.reply(search("translate"), "Found", "Still", Call("fleet_translator"), "Gone")
    messages = [*fleet.chat("Go", tools=fleet.tools()).messages, {"role": "user", "content": "Again"}]
    fleet.chat(messages, tools=fleet.tools())
    assert offered(model.requests[2]) == [SEARCH, "fleet_translator"]
    allow("local/translator", allowed=False)
    until(lambda: len(fleet.tools().definitions()) == 4)
    fleet.chat(messages, tools=fleet.tools())
    assert offered(model.requests[3]) == [SEARCH]
    assert "no tool" in answered(model.requests[4])["error"]


def test_the_search_keeps_to_the_agents_that_were_named(crowded, run, model):
    run(*trades(), worker("extra", "Fills in."))
    model.reply(search("translates documents", limit=20), "Done")
    fleet.chat("Go", tools=fleet.tools(["forecaster", "bookkeeper", "proofreader", "extra"]))
    assert offered(model.requests[0]) == [SEARCH]
    assert "translator" not in str(answered(model.requests[1]))


def test_a_forced_tool_is_offered(crowded, run, model):
    run(*trades())
    model.reply(Call("fleet_forecaster"), "Done")
    choice = {"type": "function", "function": {"name": "fleet_forecaster"}}
    fleet.chat("Go", tools=fleet.tools(), tool_choice=choice)
    assert offered(model.requests[0]) == [SEARCH, "fleet_forecaster"]
    assert answered(model.requests[1])["by"] == "forecaster"


@pytest.mark.parametrize("with_fleet_tools", [False, True])
def test_what_the_discovery_tool_finds_can_be_called(configure, run, model, with_fleet_tools):
    configure(DISCOVERY_TOOLS={"AGENTS": True, "MAX_TOOLS": 3})
    run(*trades())
    model.reply(search("weather"), Call("fleet_forecaster"), "Done")
    fleet.chat("Go", tools=[fleet.discovery_tools(owner="7")] + [fleet.tools(owner="7")] * with_fleet_tools)
    assert list(map(offered, model.requests[:2])) == [[SEARCH], [SEARCH, "fleet_forecaster"]]
    assert answered(model.requests[2]) == {"by": "forecaster", "owner": "7"}


@pytest.mark.parametrize("tools", [fleet.tools, fleet.discovery_tools])
@pytest.mark.parametrize("crash", [{"after_model_calls": 1}, {"after_tools": 1}, {"after_model_calls": 2}])
def test_a_find_is_still_callable_after_a_crash(configure, inline, tools, crash):
    @agent
    class Lead:
        @take
        def lead(self, quest: Quest) -> str:
            return fleet.chat("Go", tools=tools()).text

    configure(DISCOVERY_TOOLS={"AGENTS": True, "MAX_TOOLS": 3})
    trades()
    inline.model.reply(search("weather"), Call("fleet_forecaster"), "Done")
    inline.crash(**crash)
    task = fleet.submit(Quest())
    inline.drain()
    assert task.result(10) == "Done"
    assert "restarted" in [each.type for each in task.events()]
    first, second, third = inline.model.requests
    assert (offered(first), offered(second)) == ([SEARCH], [SEARCH, "fleet_forecaster"])
    assert answered(third)["by"] == "forecaster"


def test_a_search_that_was_cut_off_runs_though_the_fleet_now_fits(configure, inline):
    @agent
    class Lead:
        @take
        def lead(self, quest: Quest) -> str:
            if current_take().attempt > 1:
                allow("local/proofreader", allowed=False)
                until(lambda: len(fleet.tools().definitions()) == 3)
            return fleet.chat("Go", tools=fleet.tools()).text

    configure(DISCOVERY_TOOLS={"MAX_TOOLS": 3})
    trades()
    inline.model.reply(search("weather"), "Done")
    inline.crash(after_model_calls=1)
    fleet.submit(Quest())
    inline.drain()
    first, second = inline.model.requests
    assert (offered(first), len(offered(second))) == ([SEARCH], 3)
    assert answered(second)["agents"][0]["tool"] == "fleet_forecaster"

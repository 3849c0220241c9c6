"""Agents that call agents: the limits of a tree, and slots."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take
from agentspaces_django.exceptions import Fail, TaskFailed
from agentspaces_django.testing import Call, Say


class Ping(BaseModel):
    pass


class Pong(BaseModel):
    pass


def players(**options):
    @agent
    class A:
        @take(**options)
        def play(self, ping: Ping):
            return fleet.chat("Play", tools=fleet.tools()).text

    @agent
    class B:
        @take(**options)
        async def play(self, pong: Pong):
            return (await fleet.achat("Play", tools=fleet.tools())).text

    return A, B


def always_delegate(width):
    def script(request):
        if request["messages"][-1]["role"] == "tool":
            return "Over"
        return Say(calls=[Call(request["tools"][0]["function"]["name"]) for _ in range(width)])

    return script


def refusals(model):
    told = [m for request in model.requests for m in request["messages"] if m["role"] == "tool"]
    return [json.loads(each["content"])["error"] for each in told if each["content"] != '"Over"']


def tasks_in(task):
    return len({event.task for event in task.events(children=True, timeout=30)})


def test_agents_that_call_each_other_stop_at_the_depth_limit(run, model):
    run(*players())
    model.script = always_delegate(1)

    task = fleet.submit(Ping())

    assert (task.result(30), tasks_in(task)) == ("Over", 9)
    [refusal] = refusals(model)
    assert "nest at most 8 deep" in refusal


def test_each_tree_has_its_own_limit_of_calls(configure, run, model):
    configure(LIMITS={"TREE_CALLS": 7})
    run(*players())
    model.script = always_delegate(3)

    tasks = fleet.submit_many([Ping(), Pong()])

    assert fleet.gather(tasks, 30) == ["Over"] * 2
    assert list(map(tasks_in, tasks)) == [8, 8]
    assert ["TREE_CALLS" in each for each in refusals(model)] == [True] * 2 * (8 * 3 - 7)


def test_a_fresh_retry_has_its_calls_again(configure, run, model):
    configure(LIMITS={"TREE_CALLS": 1})
    said = []

    @agent
    class Boss:
        @take
        def lead(self, ping: Ping):
            said.append(fleet.chat(f"Round {len(said)}", tools=fleet.tools()).messages[-2]["content"])
            raise Fail("Not good enough")

    @agent
    class Hand:
        @take
        def work(self, pong: Pong):
            return "Worked"

    run(Boss, Hand)
    model.script = always_delegate(1)
    task = fleet.submit(Ping())
    for _ in range(2):
        with pytest.raises(TaskFailed):
            task.result(20)
        if len(said) == 1:
            model.script = lambda request: "Over" if request["messages"][1:] else Call("fleet_hand", "{ }")
            task.retry(fresh=True)

    assert said == ['"Worked"'] * 2


def test_after_a_tool_timeout_that_raises_the_next_attempt_calls_the_agent_anew(configure, run, model):
    configure(TOOLS={"ON_TIMEOUT": "raise", "TIMEOUT": 1})
    attempts = []

    @agent
    class Boss:
        @take
        def lead(self, ping: Ping):
            attempts.append(ping)
            return fleet.chat("Delegate", tools=fleet.tools()).messages[-2]["content"]

    @agent
    class Hand:
        @take
        async def work(self, pong: Pong):
            if len(attempts) == 1:
                await asyncio.Event().wait()
            return "Worked"

    run(Boss, Hand)
    model.script = always_delegate(1)

    assert fleet.call(Ping(), timeout=20) == '"Worked"'


@pytest.mark.parametrize("most_waiting", [256, 1])
def test_all_finish_when_every_slot_holds_a_waiting_orchestrator(configure, run, model, most_waiting):
    configure(LIMITS={"DEPTH": 3}, WORKER={"MAX_WAITING": most_waiting})
    run(*players(concurrency=1))
    model.script = always_delegate(2)

    assert fleet.gather(fleet.submit_many([Ping(), Pong()] * 2), 25) == ["Over"] * 4
    assert all("nest at most 3 deep" in each for each in refusals(model))

import asyncio
import json
import threading
from typing import Any

import jsonschema
import pytest
from pydantic import BaseModel, Field, RootModel

from agentspaces_django import agent, current_take, fleet, signals, take
from agentspaces_django.exceptions import Fail, Misconfigured, TaskTimeout
from agentspaces_django.testing import Call
from agentspaces_django.tools.printable import printable
from agentspaces_django.tools.tool import LEGAL_NAME
from tests.support import until


class Phrase(BaseModel):
    text: str
    times: int = 1


class Errand(BaseModel):
    pass


class Outline(BaseModel):
    title: str = Field(alias="Title")
    parts: list["Outline"] = []
    notes: dict[str, Any] = {}


class Numbers(RootModel[list[int]]):
    pass


class Scores(RootModel[dict[str, int]]):
    pass


class NoQuietOnes:
    def allows(self, card, skill):
        return card.name != "quiet"


class ByMethod:
    def names(self, offers):
        return [f"{card.name}-{skill.method}" for card, skill in offers]


class AllTheSame:
    def names(self, offers):
        return ["same"] * len(offers)


def repeater(name="repeater", **options):
    def repeat(self, phrase: Phrase) -> dict:
        """Says it again."""
        held = current_take()
        if phrase.text == "fail":
            raise Fail("Not that")
        return {"text": phrase.text * phrase.times, "by": held.agent, "owner": held.owner}

    cls = type(f"Agent_{name}", (), {"repeat": take(**options)(repeat)})
    return agent(name=name, description="Repeats.")(cls)


def names(tools=None):
    return [each["function"]["name"] for each in (tools or fleet.tools()).definitions()]


def call(name, arguments, tools=None):
    return json.loads((tools or fleet.tools()).call(name, json.dumps(arguments)))


def test_a_tool_is_a_task_for_exactly_the_agent_it_names(run, user):
    run(repeater("one"), repeater("two"))
    text = "é 👩‍👩‍👧 \x00\u2028"

    assert names() == ["fleet_one", "fleet_two"]
    assert fleet.tools().definitions()[0]["function"]["description"] == "Repeats. Says it again."
    for name in ["one", "two"] * 3:
        told = call(f"fleet_{name}", {"text": text, "times": 2}, fleet.tools(owner=user))
        assert told == {"text": text * 2, "by": f"local/{name}", "owner": str(user.pk)}


def test_the_async_face(run):
    run(repeater())

    async def use():
        [tool] = await fleet.tools().adefinitions()
        return await fleet.tools().acall(tool["function"]["name"], '{"text": "a"}')

    assert json.loads(asyncio.run(use()))["text"] == "a"


def test_a_narrowed_set_offers_and_calls_no_other_agent(run):
    run(repeater("one"), repeater("two"), repeater("tagged", tags=["urgent"]))

    assert names() == ["fleet_one", "fleet_two"]
    assert names(fleet.tools("one")) == names(fleet.tools(["local/one"])) == ["fleet_one"]
    assert names(fleet.tools([])) == []
    assert "There is no tool" in call("fleet_two", {"text": "a"}, fleet.tools(["one"]))["error"]


def test_mistakes_and_failures_are_tool_errors(run):
    run(repeater(where=["times < 5"]))

    assert "'text' is a required property" in call("fleet_repeater", {})["error"]
    assert "text: 1 is not of type" in call("fleet_repeater", {"text": 1})["error"]
    assert "times < 5" in call("fleet_repeater", {"text": "a", "times": 5})["error"]
    assert call("fleet_repeater", {"text": "fail"}) == {"error": "local/repeater failed: Not that"}
    assert call("fleet_repeater", {"text": "a"})["text"] == "a"


def test_schemas_keep_their_meaning(run):
    @agent
    class Clerk:
        @take
        def outline(self, outline: Outline) -> list:
            return [outline.parts[0].title, outline.notes]

        @take
        def total(self, numbers: Numbers) -> int:
            return sum(numbers.root)

        @take
        def file(self, scores: Scores) -> None:
            pass

    run(Clerk)
    schemas = {
        each["function"]["name"]: each["function"]["parameters"] for each in fleet.tools().definitions()
    }
    outline = {"title": "a", "parts": [{"title": "b"}], "notes": {"k": [1]}}

    for name, good, result, bad in [
        ("fleet_clerk_outline", outline, ["b", {"k": [1]}], {"title": "a", "parts": [{}]}),
        ("fleet_clerk_total", {"input": [1, 2]}, 3, {"input": ["a"]}),
        ("fleet_clerk_file", {"ann": 1}, None, {"ann": "a"}),
    ]:
        assert schemas[name]["type"] == "object"
        assert "properties" in schemas[name]
        fits = jsonschema.Draft202012Validator(schemas[name]).is_valid
        assert (fits(good), fits(bad), call(name, good)) == (True, False, result)
        assert "not a valid" in call(name, bad)["error"]


def test_awkward_names_are_legal_distinct_and_the_same_after_a_restart(run, configure):
    agents = ["x" * 70 + "a", "x" * 70 + "b", "a.b", "a_b", "翻訳", "要約"]

    def served():
        return {name: call(name, {"text": "a"})["by"] for name in names()}

    run(*map(repeater, agents))
    before = served()
    assert sorted(before.values()) == sorted(f"local/{name}" for name in agents)
    assert all(map(LEGAL_NAME.fullmatch, before))

    configure(TOOLS={"CACHE_TTL": 0})
    run(*map(repeater, reversed(agents)))
    assert served() == before


def test_the_filter_and_the_naming_can_be_replaced(run, configure):
    configure(TOOLS={"FILTER": f"{__name__}.NoQuietOnes", "NAMING": f"{__name__}.ByMethod"})
    run(repeater("loud"), repeater("quiet"))

    assert names() == ["loud-repeat"]
    assert call("loud-repeat", {"text": "a"})["by"] == "local/loud"


def test_a_naming_that_clashes_is_refused(run, configure):
    configure(TOOLS={"NAMING": f"{__name__}.AllTheSame"})
    run(repeater("one"), repeater("two"))

    with pytest.raises(Misconfigured, match="AllTheSame"):
        names()


@pytest.mark.parametrize("on_timeout", ["result", "raise"])
def test_a_call_that_times_out_is_cancelled(run, configure, on_timeout):
    configure(TOOLS={"ON_TIMEOUT": on_timeout})
    started = []

    @agent
    class Sleeper:
        @take
        async def sleep(self, errand: Errand):
            started.append(current_take().id)
            await asyncio.sleep(60)

    run(Sleeper)
    tools = fleet.tools(timeout="700ms")
    if on_timeout == "result":
        assert "did not answer within 0.7 s" in call("fleet_sleeper", {}, tools)["error"]
    else:
        with pytest.raises(TaskTimeout):
            call("fleet_sleeper", {}, tools)
    assert fleet.task(started[0]).status() == "cancelled"


@pytest.mark.parametrize("is_async", [False, True])
def test_an_orchestrator_calls_others_side_by_side_as_its_owner(run, model, user, is_async):
    both = threading.Barrier(2, timeout=10)

    @agent
    class Meeter:
        @take
        def meet(self, phrase: Phrase) -> list:
            both.wait()
            return [phrase.text, current_take().owner]

    def lead(self, errand: Errand) -> str:
        return fleet.chat("Go", tools=fleet.tools()).text

    async def alead(self, errand: Errand) -> str:
        return (await fleet.achat("Go", tools=fleet.tools())).text

    run(Meeter, agent(type("Leader", (), {"lead": take(concurrency=1)(alead if is_async else lead)})))
    model.reply([Call("fleet_meeter", {"text": text}) for text in "ab"], "Met")
    events = list(fleet.submit(Errand(), owner=user).events(children=True, timeout=20))

    assert [each["function"]["name"] for each in model.requests[0]["tools"]] == ["fleet_meeter"]
    told = [json.loads(each["content"]) for each in model.requests[1]["messages"][2:]]
    assert told == [["a", str(user.pk)], ["b", str(user.pk)]]
    assert [each.agent for each in events if each.type == "result"] == ["local/meeter"] * 2 + ["local/leader"]


def test_the_set_follows_the_fleet_within_one_chat_and_says_so(run, model, configure):
    configure(TOOLS={"CACHE_TTL": 0, "REFRESH_INTERVAL": "20ms"})
    changes, workers = [], []

    def receive(added, removed, names, **kwargs):
        changes.append((added, removed, names))

    def hire():
        workers.append(run(repeater()))

    signals.fleet_tools_changed.connect(receive)
    model.reply(Call("hire"), Call("fleet_repeater", {"text": "a"}), "Done")
    reply = fleet.chat("Go", tools=[hire, fleet.tools()])

    assert [len(each["tools"]) for each in model.requests] == [1, 2, 2]
    assert json.loads(reply.messages[4]["content"])["text"] == "a"
    until(lambda: changes)
    workers[0].drain(0)
    until(lambda: len(changes) > 1)
    assert changes == [(["fleet_repeater"], [], ["fleet_repeater"]), ([], ["fleet_repeater"], [])]
    assert names() == []
    signals.fleet_tools_changed.disconnect(receive)


def test_an_agent_in_another_process_is_called_without_its_classes(celery, tmp_path):
    (tmp_path / "far_away.py").write_text(FAR_AWAY)
    celery("--include", "far_away", agents=["far"], env={"PYTHONPATH": str(tmp_path)})

    assert call("fleet_far", {"miles": 2}) == {"furlongs": 16}
    assert "not a valid Miles" in call("fleet_far", {"miles": "two"})["error"]


FAR_AWAY = """
from dataclasses import dataclass
from agentspaces_django import agent, take

@dataclass
class Miles:
    miles: int

@dataclass
class Furlongs:
    furlongs: int

@agent
class Far:
    @take
    def convert(self, distance: Miles) -> Furlongs:
        return Furlongs(distance.miles * 8)
"""


@pytest.mark.parametrize("mark", "\u061c\u200f\u202e\u2067")
def test_no_mark_of_direction_reaches_a_model(mark):
    assert printable(f"Pays{mark} out") == "Pays out"

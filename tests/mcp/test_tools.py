"""What the official client sees and can call, on each protocol version."""

import asyncio
from dataclasses import replace

import pytest
from mcp import MCPError

from agentspaces_django import agent, fleet, take
from agentspaces_django.agents import directory
from agentspaces_django.models import AllowlistEntry
from agentspaces_django.tasks.task import Status, Task
from agentspaces_django.web.mcp import calls
from tests.api.agents import kitchen
from tests.api.calling import allow, waiting
from tests.mcp.agents import Place, Question, office
from tests.mcp.calling import eventually, export

EXPORTED = ["fleet_adder", "fleet_cook", "fleet_forecaster", "fleet_helper_dry", "fleet_helper_wash"]
TODAY = {"place": {"city": "Oslo"}, "at": "2030-01-01T00:00:00", "then": None}


def status(task_id):
    return Task(task_id).status()


def refusal(result):
    assert result.is_error
    assert "private detail" not in result.model_dump_json()
    return result.content[0].text


@pytest.fixture
def unlisted(run):
    allow("*", surface="api")
    return run(*kitchen()[1])


async def test_nothing_is_listed_or_callable_until_it_is_on_the_allowlist(unlisted, connect, sent):
    async with connect() as session:
        assert await session.names() == []
        told = []
        for name in ("fleet_cook", "fleet_nobody", "find_fleet_agents"):
            with pytest.raises(MCPError) as raised:
                await session.call(name, {"dish": "pie"})
            told.append(raised.value.message.replace(name, ""))
        assert told == ["There is no tool ''."] * 3
        assert sent == []
        await export("local/cook")
        assert await session.names() == ["fleet_cook"]


async def test_a_call_is_a_task_that_the_user_owns(gate, connect, user):
    async with connect() as session:
        tools = {tool.name: tool for tool in (await session.client.list_tools()).tools}
        result = await session.call("fleet_cook", {"dish": "pie"})
    assert list(tools) == EXPORTED
    assert tools["fleet_cook"].input_schema["required"] == ["dish"]
    assert tools["fleet_forecaster"].description == "Tells the weather"
    assert result.structured_content == {"served": "pie", "for": str(user.pk)}
    assert await Task(result.meta[calls.TASK_KEY]).aresult() == {"served": "pie", "for": str(user.pk)}


async def test_every_result_fits_its_output_schema(gate, connect):
    """The client raises on one that does not."""

    async def ask(about):
        return (await session.call("fleet_forecaster", {"about": about})).structured_content

    async with connect() as session:
        assert await ask("today") == {"result": TODAY}
        assert await ask("week") == {"result": [TODAY]}
        assert await ask("nothing") == {"result": None}
        assert await ask("storms") == {"result": {"level": "3"}}
        assert (await session.call("fleet_adder", {"input": [1, 2]})).structured_content == {"result": 3}
        air = await session.call("fleet_cook", {"dish": "air"})
        assert air.structured_content == {"calories": "NaN"}
        assert (await session.call("fleet_helper_wash", {"plates": 1})).content[0].text == "washed"


async def test_an_output_schema_says_exactly_what_the_hint_does(run, connect):
    @agent
    class Atlas:
        @take(result_space=None)
        def one(self, question: Question) -> Place:
            return None if question.about == "Atlantis" else Place(city=question.about)

        @take
        def many(self, place: Place) -> list[Place]:
            return [place]

    await export("*")
    await asyncio.to_thread(run, Atlas)
    async with connect() as session:
        many, one = [tool.output_schema for tool in (await session.client.list_tools()).tools]
        assert (await session.call("fleet_atlas_one", {"about": "Oslo"})).structured_content == {
            "city": "Oslo"
        }
        lost = await session.call("fleet_atlas_one", {"about": "Atlantis"})
    assert one == Place.model_json_schema()
    assert many["properties"] == {"result": {"type": "array", "items": {"$ref": "#/$defs/Place"}}}
    assert "finished, but its result does not fit" in refusal(lost)
    assert lost.content[1].text == "null"


async def test_bad_arguments_are_refused_by_name_before_anything_is_written(gate, connect, sent):
    async with connect() as session:
        for tool, arguments, named in [
            ("fleet_cook", None, "'dish' is a required"),
            ("fleet_cook", {"dish": 3}, "dish: 3 is not"),
            ("fleet_cook", {"dish": "dodo"}, "dish: Value error, it is off the menu"),
            ("fleet_cook", {"dish": "fugu"}, "A server error occurred"),
            ("fleet_helper_wash", {"plates": 10}, "plates < 10"),
            ("fleet_adder", {"numbers": [1]}, "'input'"),
        ]:
            assert named in refusal(await session.call(tool, arguments))
    assert sent == []


async def test_a_failure_gives_only_its_public_reason(gate, connect):
    async with connect() as session:
        soup, burnt = [await session.call("fleet_cook", {"dish": dish}) for dish in ("soup", "burnt")]
    assert refusal(soup) == "fleet_cook failed: There is no soup."
    assert refusal(burnt).startswith("fleet_cook failed")


async def test_progress_comes_from_the_tasks_events(gate, connect):
    heard = []

    async def hear(progress, total, message):
        heard.append((progress, message))
        if message.startswith("slow"):
            gate.set()

    async with connect() as session:
        result = await session.call("fleet_forecaster", {"about": "today"}, progress_callback=hear)
        started = f"Task {result.meta[calls.TASK_KEY]} started."
        await eventually(lambda: len(heard) == 3)
        assert heard == [(1, started), (2, "Looking outside"), (3, '{"clouds":3}')]
        assert not (await session.call("fleet_cook", {"dish": "slow"}, progress_callback=hear)).is_error
        assert gate.is_set()
        assert "no soup" in refusal(
            await session.call("fleet_cook", {"dish": "soup"}, progress_callback=hear)
        )


async def ignore(*progress):
    pass


@pytest.mark.parametrize("progress", [None, ignore])
async def test_cancelling_a_call_cancels_its_task(gate, connect, sent, progress):
    async with connect() as session:
        call = asyncio.create_task(session.call("fleet_cook", {"dish": "slow"}, progress_callback=progress))
        await eventually(lambda: sent and waiting("e"))
        call.cancel()
        await eventually(lambda: not waiting("end:") and not waiting("events:"))
        await eventually(lambda: status(sent[0]) == Status.CANCELLED)
        assert not (await session.call("fleet_cook", {"dish": "pie"})).is_error


@pytest.fixture
def impatient(configure):
    configure(MCP={"TIMEOUT": 0.1, "PAGE_SIZE": 2})


@pytest.mark.parametrize("progress", [None, ignore])
async def test_a_call_that_takes_too_long_is_cancelled(impatient, gate, connect, progress):
    async with connect() as session:
        result = await session.call("fleet_cook", {"dish": "slow"}, progress_callback=progress)
    assert "did not answer in time" in refusal(result)
    assert await asyncio.to_thread(status, result.meta[calls.TASK_KEY]) == Status.CANCELLED


async def test_a_long_list_comes_in_pages(impatient, gate, connect):
    pages, cursor = [], None
    async with connect() as session:
        while not pages or cursor:
            page = await session.client.list_tools(cursor=cursor)
            pages.append([tool.name for tool in page.tools])
            cursor = page.next_cursor
    assert pages == [EXPORTED[:2], EXPORTED[2:4], EXPORTED[4:]]


async def test_clients_hear_of_agents_and_of_the_allowlist(configure, run, connect):
    configure(TOOLS={"CACHE_TTL": 0})
    await export("local/*")
    async with connect(listen=True) as session:
        assert await session.names() == []
        worker = await asyncio.to_thread(run, *office())
        await session.told_of(["fleet_adder", "fleet_forecaster"])
        await export("local/adder", allowed=False)
        await session.told_of(["fleet_forecaster"])
        with pytest.raises(MCPError, match="no tool"):
            await session.call("fleet_adder", {"input": []})
        await AllowlistEntry.objects.filter(name="local/adder").adelete()
        await session.told_of(["fleet_adder", "fleet_forecaster"])
        await asyncio.to_thread(worker.drain, 0)
        await session.told_of([])


async def test_one_bad_card_does_not_spoil_the_list(run, connect, monkeypatch):
    def spoiled(card):
        bad = replace(card.skills[0], result_schema={"$ref": "#/$defs/Missing"})
        return replace(card, skills=(bad,)) if card.name == "adder" else card

    encode = directory.encode_deck
    monkeypatch.setattr(
        directory, "encode_deck", lambda cards: encode([spoiled(c) if c.skills else c for c in cards])
    )
    await export("*")
    await asyncio.to_thread(run, *office())
    assert len(await asyncio.to_thread(fleet.agents)) == 2
    async with connect() as session:
        assert await session.names() == ["fleet_forecaster"]

import asyncio
import datetime
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from agentspaces_django import Retry, agent, asset, current_take, fleet, status, take
from agentspaces_django.agents.registry import registry
from agentspaces_django.exceptions import (
    InvalidInput,
    ResultRejected,
    TaskCancelled,
    TaskFailed,
    TaskTimeout,
)
from tests.support import until


class Ask(BaseModel):
    port: str = "Brest"


@dataclass
class Tide:
    port: str
    height: float


class Source:
    def __init__(self):
        self.calls, self.error, self.gate = [], None, threading.Event()
        self.gate.set()


@pytest.fixture
def source():
    source = Source()
    yield source
    source.gate.set()


@pytest.fixture
def serve(run, source):
    def serve(*others, **options):
        @agent
        class Harbour:
            @asset("tides", "Tide heights", **options)
            def tides(self, port: str, days: Annotated[int, Field(ge=1)] = 1, unit: Literal["m", "ft"] = "m"):
                source.calls.append((port, current_take().owner))
                number = len(source.calls)
                source.gate.wait(20)
                if source.error:
                    raise source.error
                return [{"port": port, "call": number}] * days

        return run(Harbour, *others)

    return serve


def test_an_asset_is_listed_with_its_typed_parameters(serve):
    serve(freshness="90s")
    [tides] = fleet.assets()
    assert (tides.name, tides.description, tides.agent) == ("tides", "Tide heights", "local/harbour")
    assert (tides.freshness, tides.parameters["required"]) == (90, ["port"])
    assert tides.parameters["properties"]["unit"]["enum"] == ["m", "ft"]
    assert fleet.tools().definitions() == []


async def test_an_async_asset_gets_typed_values_and_may_return_entries(run):
    @agent
    class Almanac:
        @asset
        async def heights(self, day: datetime.date, ask: Ask, ports: set[str]) -> list[Tide]:
            """Heights on one day."""
            return [Tide(port, day.day) for port in sorted({ask.port, *ports})]

    await asyncio.to_thread(run, Almanac)
    rows = await fleet.afetch("heights", day=datetime.date(2030, 1, 7), ask=Ask(), ports={"Cork"})
    assert rows == [{"port": "Brest", "height": 7}, {"port": "Cork", "height": 7}]
    assert [each.description for each in await fleet.aassets()] == ["Heights on one day."]


def test_identical_queries_run_once_however_they_are_spelled(serve, source):
    serve()
    first = fleet.fetch("tides", port="Brest", unit="ft")
    first.clear()
    assert fleet.fetch("tides", unit="ft", days=1, port="Brest") == [{"port": "Brest", "call": 1}]
    assert fleet.fetch("tides", port="Brest") == [{"port": "Brest", "call": 2}]


def test_owners_share_no_answers(serve, source):
    serve()
    for owner in ["ann", "bob", None, "ann", "bob", None]:
        fleet.fetch("tides", port="Brest", owner=owner)
    assert source.calls == [("Brest", "ann"), ("Brest", "bob"), ("Brest", None)]


def test_a_shared_asset_answers_all_and_is_not_told_who_asks(serve, source):
    serve(shared=True)
    for owner in ["ann", "bob", None]:
        fleet.fetch("tides", port="Brest", owner=owner)
    assert source.calls == [("Brest", None)]


def test_an_answer_goes_stale(serve):
    serve(freshness="200ms")
    until(lambda: fleet.fetch("tides", port="Brest")[0]["call"] == 2)


@pytest.mark.parametrize("freshness", [10, 3 * 24 * 3600])
def test_an_answer_stays_in_redis_for_its_freshness_and_not_as_results_do(
    run, shared_redis, settings, freshness
):
    @agent
    class Atlas:
        @asset(freshness=freshness)
        def maps(self):
            return [{"svg": "x" * 100_000, "task": current_take().id}]

    run(Atlas)
    assert fleet.fetch("maps") == fleet.fetch("maps")
    client, group = shared_redis.client, settings.AGENTSPACES["GROUP"]
    [record], [blob] = client.keys(f"*{group}*:r:*"), client.keys(f"*{group}*:blob:*")
    for name in (record, blob):
        assert freshness < client.ttl(name) <= freshness + 60


def test_without_freshness_only_a_query_under_way_is_shared(serve):
    serve(freshness=0)
    assert [fleet.fetch("tides", port="Brest")[0]["call"] for _ in range(3)] == [1, 2, 3]


def test_invalidating_also_passes_over_a_query_under_way(serve, source):
    serve()
    fleet.fetch("tides", port="Brest")
    fleet.invalidate("tides")
    source.gate.clear()
    with ThreadPoolExecutor() as pool:
        early = pool.submit(fleet.fetch, "tides", port="Brest")
        until(lambda: len(source.calls) == 2)
        fleet.invalidate("tides")
        source.gate.set()
        assert early.result()[0]["call"] == 2
    assert [fleet.fetch("tides", port="Brest")[0]["call"] for _ in range(2)] == [3, 3]


def test_a_failing_source_is_an_error_and_is_not_cached(serve, source):
    serve()
    source.error = ConnectionError("password=hunter2")
    with pytest.raises(TaskFailed, match=r"'tides' failed.*raised ConnectionError") as failed:
        fleet.fetch("tides", port="Brest")
    assert "hunter2" in failed.value.traceback
    assert "hunter2" not in str(failed.value) + failed.value.public_reason
    source.error = None
    assert fleet.fetch("tides", port="Brest")[0]["call"] == 2


def test_a_source_that_is_down_leaves_one_dead_letter(serve, source, shared_redis, settings):
    serve(freshness=10)
    source.error, failures = ConnectionError("down"), []
    for port in ["Brest", "Brest", "Cork"]:
        with pytest.raises(TaskFailed, match="raised ConnectionError") as failed:
            fleet.fetch("tides", port=port)
        failures.append(failed.value.task_id)
    assert [each["task"] for each in status.dead_letters()] == failures[:1]
    client, group = shared_redis.client, settings.AGENTSPACES["GROUP"]
    lives = [client.ttl(name) for each in failures[1:] for name in client.keys(f"*{group}*{each}")]
    assert 0 < min(lives) <= max(lives) <= 70


@pytest.mark.parametrize("already_asked", [False, True])
def test_a_handler_can_fetch_while_the_only_worker_drains(serve, source, already_asked):
    started, draining = threading.Event(), threading.Event()

    @agent
    class Pilot:
        @take(attempts=1)
        def plan(self, ask: Ask):
            started.set()
            draining.wait(20)
            return fleet.fetch("tides", port=ask.port, timeout=10)

    worker = serve(Pilot)
    task = fleet.submit(Ask())
    assert started.wait(20)
    worker.drain(30)
    until(lambda: not fleet.assets())
    if already_asked:
        with pytest.raises(TaskTimeout):
            fleet.fetch("tides", port="Brest", timeout="20ms")
    draining.set()
    assert task.result(20) == [{"port": "Brest", "call": 1}]


def test_a_source_may_ask_for_another_attempt(serve, source):
    serve(attempts=2)
    source.error = Retry(after=0)
    with pytest.raises(TaskFailed):
        fleet.fetch("tides", port="Brest")
    assert len(source.calls) == 2


async def test_a_caller_that_gives_up_spoils_nothing(serve, source):
    await asyncio.to_thread(serve)
    source.gate.clear()
    first = asyncio.create_task(fleet.afetch("tides", port="Brest"))
    await asyncio.to_thread(until, lambda: source.calls)
    patient = asyncio.create_task(fleet.afetch("tides", port="Brest"))
    first.cancel()
    with pytest.raises(TaskTimeout, match="carries on"):
        await fleet.afetch("tides", port="Brest", timeout="20ms")
    source.gate.set()
    assert await patient == [{"port": "Brest", "call": 1}]


def test_cancelling_the_task_that_asked_first_spoils_nothing(serve, source):
    @agent
    class Pilot:
        @take
        def plan(self, ask: Ask):
            return fleet.fetch("tides", port=ask.port)

    serve(Pilot)
    source.gate.clear()
    first = fleet.submit(Ask(), owner="ann")
    until(lambda: source.calls)
    second = fleet.submit(Ask(), owner="ann")
    assert first.cancel()
    source.gate.set()
    assert second.result(20) == [{"port": "Brest", "call": 1}]
    assert source.calls == [("Brest", "ann")]
    with pytest.raises(TaskCancelled):
        first.result(20)


def test_a_later_attempt_gets_the_rows_that_the_first_saw(serve, source):
    @agent
    class Pilot:
        @take
        def plan(self, ask: Ask):
            first = fleet.fetch("tides", port=ask.port)
            if current_take().attempt == 1:
                raise Retry(after=0)
            return [first[0]["call"], fleet.fetch("tides", port=ask.port)[0]["call"]]

    serve(Pilot, freshness=0)
    assert fleet.call(Ask(), timeout=20) == [1, 2]


def test_assets_that_fetch_in_a_circle_are_stopped(run):
    @agent
    class Well:
        @asset
        def deeper(self, level: int):
            return fleet.fetch("deeper", level=level + 1)

    run(Well)
    with pytest.raises(TaskFailed):
        fleet.fetch("deeper", level=0)
    assert fleet.assets()


@pytest.mark.parametrize(
    ("name", "parameters", "said"),
    [
        ("weather", {}, "no asset 'weather'. Choose from: tides"),
        ("tide", {}, r"Did you mean 'tides'\? Choose from: tides"),
        (None, {}, "named by text"),
        ("tides", {}, "'port' is a required"),
        ("tides", {"port": "Brest", "day": 2}, "no parameter 'day'. Did you mean 'days'"),
        ("tides", {"port": 3, "days": 0}, "port: 3 is not of type 'string'; days: 0 is less"),
        ("tides", {"port": "Brest", "days": True}, "days: True is not"),
        ("tides", {"port": object()}, "'port' cannot be stored as JSON"),
        ("tides", {"port": "x" * 70_000}, "over 64 KiB"),
        ("tides", {"port": "Brest", "timeout": "soon"}, "not a duration"),
    ],
)
def test_bad_input_is_refused_by_name_before_anything_is_written(
    serve, shared_redis, settings, name, parameters, said
):
    serve()
    with pytest.raises(InvalidInput, match=said):
        fleet.fetch(name, **parameters)
    assert shared_redis.client.keys(f"*{settings.AGENTSPACES['GROUP']}*:r:*") == []


def test_a_rule_that_no_schema_can_state_is_applied_by_the_agent(run):
    def even(number):
        assert number % 2 == 0, "it is odd"
        return number

    @agent
    class Pairs:
        @asset
        def pairs(self, count: Annotated[int, AfterValidator(even)]):
            return []

    run(Pairs)
    assert fleet.fetch("pairs", count=2) == []
    with pytest.raises(TaskFailed, match=r"count: .*it is odd"):
        fleet.fetch("pairs", count=3)


def test_answers_that_are_not_rows_or_are_too_much_fail(run, configure, user):
    answers = {
        "For none, return": None,
        "not one dict": {"a": 1},
        "not int": [1],
        r"\.values": [user],
        "cannot be stored": [{"a": object()}],
        "more than 5 rows": itertools.repeat({}),
        "over the limit of 200,000": [{"text": "x" * 200_000}],
    }

    @agent
    class Odd:
        @asset
        def odd(self, which: str):
            return answers.get(which, [{"text": "x" * 30_000}] * 5)

    configure(ASSETS={"MAX_ROWS": 5, "MAX_BYTES": 200_000})
    run(Odd)
    for said in answers:
        with pytest.raises(TaskFailed, match=said):
            fleet.fetch("odd", which=said)
    for _ in range(2):
        assert fleet.fetch("odd", which="large") == [{"text": "x" * 30_000}] * 5


def test_redis_cannot_pass_one_owners_rows_off_as_anothers(serve, shared_redis, settings):
    serve()
    client, pattern = shared_redis.client, f"*{settings.AGENTSPACES['GROUP']}*:query:*"
    fleet.fetch("tides", port="Brest", owner="ann")
    [anns] = client.keys(pattern)
    fleet.fetch("tides", port="Brest", owner="bob")
    [bobs] = set(client.keys(pattern)) - {anns}
    client.set(bobs, client.get(anns))
    with pytest.raises(ResultRejected, match="not the answer to this query"):
        fleet.fetch("tides", port="Brest", owner="bob")
    assert fleet.fetch("tides", port="Brest", owner="bob")[0]["call"] == 3


def test_mistaken_declarations_fail_the_check():
    @agent
    class Wrong:
        @asset
        def reserved(self, owner: str): ...
        @asset
        def open_ended(self, **filters): ...
        @asset(freshness="soon")
        def vague(self): ...
        @asset("no spaces")
        def spaced(self): ...
        @asset
        def opaque(self, lock: threading.Event): ...
        @asset("twin")
        def first(self): ...
        @asset("twin")
        def second(self): ...

    problems = "\n".join(registry().problems)
    for said in [
        "Rename the parameter 'owner'",
        "**filters",
        "not a duration",
        "valid asset name",
        "as JSON",
    ]:
        assert said in problems
    assert "Wrong.second also serves asset 'twin'" in problems

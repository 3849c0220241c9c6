"""Tests as a user of `fleet_test` writes them. ../test_plugin.py runs them."""

import asyncio
import threading
import time

import pytest
from django.db import IntegrityError, connection, transaction
from django.test import override_settings
from shop.agents import Errand, Question, client, count, write
from shop.models import Note, notes

from agentspaces_django import Retry, agent, current_take, fleet, signals, take
from agentspaces_django.exceptions import FleetError, InvalidInput, NotCommitted, TaskFailed, TaskTimeout
from agentspaces_django.testing import Call


def either_database(test):
    marks = [pytest.mark.django_db, pytest.mark.django_db(transaction=True)]
    params = [pytest.param(name, marks=mark) for name, mark in zip(["db", "real"], marks, strict=True)]
    return pytest.mark.parametrize("kind", params)(test)


def declare(handle, **options):
    handle.__annotations__["errand"] = Errand
    members = {"handle": take(result_space=None, **options)(handle), "__qualname__": "<locals>.Runner"}
    agent(type("Runner", (), members))


def chatting(is_async, prompt=lambda: "Go", **options):
    async def awaiting(self, errand):
        return (await fleet.achat(prompt(), **options)).text

    declare(awaiting if is_async else lambda self, errand: fleet.chat(prompt(), **options).text)


def tool_results(model):
    return [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool"]


@either_database
@pytest.mark.parametrize("is_async", [False, True])
def test_handlers_and_parallel_tools_share_the_tests_rows(fleet_test, is_async, kind):
    chatting(is_async, tools=[write, count, fleet.tools()])
    write("mine")
    calls = [Call("write", {"text": "theirs"}), Call("count"), Call("fleet_reader", {"text": "q"})]
    fleet_test.model.reply(calls, "Done")
    task = fleet.submit(Errand())
    assert task.status() == "queued"

    assert fleet_test.drain() == 2
    assert (task.result(0), notes()) == ("Done", ["mine", "theirs"])
    assert tool_results(fleet_test.model)[1:] == ["2", '"q: mine, theirs"']


@either_database
def test_views(fleet_test, client, kind):
    task = fleet.task(client.get("/later").text)
    assert fleet_test.drain() == 1
    assert task.result(0) == "later: from the view"
    assert client.get("/now").text == "now: from the view"


@either_database
def test_submits_share_the_fate_of_atomic(fleet_test, kind):
    with transaction.atomic():
        kept = fleet.submit(Question(text="kept"))
        with transaction.atomic():
            fleet.submit(Question(text="dropped"))
            transaction.set_rollback(True)
        assert fleet_test.drain() == 0
        with pytest.raises(NotCommitted):
            kept.result(1)
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        fleet.submit(Question(text="dropped"))
        raise ZeroDivisionError

    assert fleet_test.drain() == 1
    with transaction.atomic():
        assert kept.result(0) == "kept: "


def test_djangos_own_callbacks_are_left_to_the_test(fleet_test, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks(execute=True), transaction.atomic():
        fleet.submit(Question(text="a"))
        transaction.on_commit(lambda: fleet.submit(Question(text="b")))
    assert fleet_test.drain() == 2


@either_database
def test_a_handler_is_outside_its_callers_transaction(fleet_test, kind):
    def handle(self, errand):
        with transaction.atomic():
            child = fleet.submit(Question(text="child"))
        return child.result(5)

    declare(handle)
    with transaction.atomic():
        fleet.submit(Question(text="dropped"))
        assert fleet.call(Errand(), timeout=5) == "child: "
        transaction.set_rollback(True)
    assert fleet_test.drain() == 0


def test_a_wait_runs_no_more_than_it_needs(fleet_test):
    tasks = fleet.submit_many(Question(text=str(each)) for each in range(20))
    for at, task in enumerate(tasks[:-1]):
        assert (task.result(), tasks[at + 1].status()) == (f"{at}: ", "queued")


def test_events_without_draining(fleet_test):
    chatting(False, stream=True)
    fleet_test.model.reply("One two")
    events = list(fleet.submit(Errand()).events())
    assert "".join(each.data for each in events if each.type == "token") == "One two"
    assert (events[0].type, events[-1].type) == ("started", "result")


def test_a_timeout_interrupts_no_handler_but_ends_a_wait_for_none(fleet_test):
    declare(lambda self, errand: time.sleep(1) or "slow", tags="mine")
    assert fleet.call(Errand(), timeout=0.99, tags={"mine": "1"}) == "slow"
    with pytest.raises(TaskTimeout, match="No live agent"):
        fleet.call(Errand(), timeout=0.05)


def test_many_waiting_handlers_do_not_pile_up(fleet_test):
    @agent(name="a")
    class Boss:
        @take(result_space=None)
        def handle(self, errand: Errand):
            return fleet.call(Question(text="q"), to="z")

    @agent(name="z")
    class Clerk:
        @take(result_space=None)
        def handle(self, question: Question):
            return "done"

    assert fleet.gather(fleet.submit_many([Errand()] * 100)) == ["done"] * 100
    assert fleet_test.errors == []


def test_an_async_handler_gathers_its_children(fleet_test):
    async def handle(self, errand):
        return {"all": await asyncio.gather(*(fleet.acall(Question(text=each)) for each in "abc"))}

    declare(handle)
    write("mine")
    assert fleet.call(Errand()) == {"all": ["a: mine", "b: mine", "c: mine"]}


def test_retries_do_not_wait(fleet_test):
    def handle(self, errand):
        raise Retry(after="1h") if current_take().attempt == 1 else KeyError("gone")

    declare(handle)
    task = fleet.submit(Errand())
    assert fleet_test.drain() == 3
    assert [type(each) for each in fleet_test.errors] == [Retry, KeyError, KeyError]
    with pytest.raises(TaskFailed, match="gone"):
        task.result(0)


@either_database
def test_a_database_error_does_not_break_the_tests_transaction(fleet_test, kind):
    declare(lambda self, errand: write(f"try {current_take().attempt}"))
    write("try 1")
    fleet.call(Errand())
    assert ([type(each) for each in fleet_test.errors], notes()) == ([IntegrityError], ["try 1", "try 2"])


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, pytest.fail.Exception])
def test_an_interruption_reaches_the_test(fleet_test, interruption):
    def handle(self, errand):
        raise interruption

    declare(handle)
    fleet.submit(Errand())
    with pytest.raises(interruption):
        fleet_test.drain()
    assert len(fleet_test.errors) == 1


def test_a_handler_hears_that_it_was_cancelled(fleet_test):
    def handle(self, errand):
        fleet.task(current_take().id).cancel()
        fleet.step(write, "before")
        write("after")

    def note(**kwargs):
        write("lost")

    declare(handle)
    signals.take_lost.connect(note)
    task = fleet.submit(Errand())
    assert (fleet_test.drain(), task.status()) == (1, "cancelled")
    assert "after" not in notes() and "lost" in notes()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "when", [{"after_model_calls": 1}, {"after_tools": 1}, {"after_model_calls": 3}], ids=str
)
def test_a_crash_repeats_nothing(fleet_test, settings, is_async, when):
    settings.AGENTSPACES = {"MEMORY": {"ENABLED": True}}
    chatting(is_async, tools=[write], conversation="c")
    fleet_test.model.reply(
        [Call("write", {"text": each}) for each in "ab"], Call("write", {"text": "c"}), "Done"
    )
    fleet_test.crash(**when)
    task = fleet.submit(Errand(), owner="7")

    assert (fleet_test.drain(), task.result(0)) == (2, "Done")
    assert (tool_results(fleet_test.model), len(fleet_test.model.requests)) == (["1", "2", "3"], 3)
    assert [each.turns for each in fleet.conversations("7")] == [1]


@either_database
@pytest.mark.parametrize("steps", [1, 2])
def test_steps_inside_atomic_count_once_it_commits(fleet_test, kind, steps):
    ran = []

    def noted(text):
        ran.append(text)
        return write(text)

    def handle(self, errand):
        with transaction.atomic():
            fleet.step(noted, "a")
        fleet.step(noted, "b")
        with transaction.atomic():
            fleet.step(noted, "c")
            if current_take().attempt == 2:
                raise Retry

    declare(handle)
    fleet_test.crash(after_steps=steps)
    fleet.call(Errand())
    assert (ran, notes()) == (["a", "b", "c", "c"], ["a", "b", "c"])


@either_database
@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_that_is_cut_off_runs_again_with_its_key(fleet_test, kind, is_async):
    keys = []

    def pay() -> str:
        keys.append(current_take().idempotency_key)
        return "Paid" if keys[1:] else fleet_test.crash_now()

    chatting(is_async, tools=[pay])
    fleet_test.model.reply(Call("pay", {}), "Done")
    task = fleet.submit(Errand())

    assert (fleet_test.drain(), task.result(0), fleet_test.errors) == (2, "Done", [])
    assert (keys, tool_results(fleet_test.model)) == ([keys[0]] * 2, ["Paid"])


@pytest.mark.parametrize("counts", [{}, {"after_steps": -1}, {"after_tools": "1"}], ids=str)
def test_a_crash_needs_a_count(fleet_test, counts):
    with pytest.raises(InvalidInput):
        fleet_test.crash(**counts)


def test_a_client_made_at_import_time_gets_the_scripted_model(fleet_test):
    fleet_test.model.reply("Hello")
    assert client.responses.create(model="any", input="Hi").output_text == "Hello"


@pytest.mark.parametrize("again", range(2))
def test_nothing_is_left_from_another_test(settings, fleet_test, fleet_redis, again):
    assert "MEMORY" not in settings.AGENTSPACES
    assert {each.name for each in fleet.agents()} & {"reader", "runner"} == {"reader"}
    assert (fleet_test.drain(), fleet_test.model.requests) == (0, [])
    assert all(settings.AGENTSPACES["GROUP"].encode() in each for each in fleet_redis.client.scan_iter())

    settings.AGENTSPACES = {"MEMORY": {"ENABLED": True}}
    fleet_test.model.reply("Hello", "Left over")
    assert fleet.chat("Hi", conversation="c").text == "Hello"
    assert len(fleet.conversation("c").messages()) == 2
    declare(lambda self, errand: None)
    fleet.submit(Errand())


def test_the_settings_are_the_projects_again(db, settings):
    assert settings.AGENTSPACES["REDIS_URL"].startswith("unix:")


def test_settings_may_change_midway(fleet_test):
    task = fleet.submit(Question(text="a"))
    with override_settings(AGENTSPACES={"AGENTS": []}):
        assert (fleet_test.drain(), fleet.agents()) == (0, [])
    assert task.result(5) == "a: "


@pytest.mark.asyncio
@pytest.mark.django_db(transaction=True)
async def test_an_async_test(fleet_test):
    chatting(True, tools=[count, fleet.tools()])
    await Note.objects.acreate(text="mine")
    fleet_test.model.reply([Call("count"), Call("fleet_reader", {"text": "q"})], "Done")
    assert await fleet.acall(Errand()) == "Done"
    assert tool_results(fleet_test.model) == ["1", '"q: mine"']

    assert await asyncio.gather(*(fleet.acall(Question(text=each)) for each in "ab")) == [
        "a: mine",
        "b: mine",
    ]
    task = await fleet.asubmit(Question(text="c"))
    with pytest.raises(FleetError, match="adrain"):
        fleet_test.drain()
    assert (await fleet_test.adrain(), await task.aresult(0)) == (1, "c: mine")


@pytest.mark.django_db(transaction=True)
def test_a_wait_on_another_thread_runs_handlers_there(fleet_test):
    results = []

    def ask():
        results.append(fleet.call(Question(text="a"), timeout=5))
        connection.connection.close()  # Django keeps one to an in-memory SQLite open.

    thread = threading.Thread(target=ask)
    thread.start()
    thread.join()
    assert results == ["a: "]

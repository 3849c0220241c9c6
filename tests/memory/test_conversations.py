import asyncio
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from django.contrib.auth.models import AnonymousUser
from pydantic import BaseModel

from agentspaces_django import Retry, agent, current_take, fleet, take
from agentspaces_django.exceptions import InvalidInput, LeaseLost, Misconfigured
from agentspaces_django.testing import Call, HttpError
from tests.memory.strict import strictly
from tests.support import until


class Remark(BaseModel):
    text: str


class PerTenant:
    def resolve(self, conversation, take):
        return None if conversation == "secret" else f"tenant-7/{conversation or take.tags['desk']}"


def stored(*args):
    return [each["content"] for each in fleet.conversation(*args).messages()]


def look() -> str:
    return "seen"


@pytest.fixture
def talker(run):
    def talker():
        @agent
        class Talker:
            @take(result_space=None)
            def talk(self, remark: Remark):
                for word in remark.text.split():
                    fleet.chat(word)

        run(Talker)

    return talker


def test_a_conversation_carries_on_under_the_current_system_message(chat, shown):
    chat("one", system="old rules", conversation="c")
    chat("other", conversation="d")
    chat("two", system="new rules", conversation="c")

    assert shown() == ["new rules", "one", "re: one", "two"]
    assert stored("c") == ["one", "re: one", "two", "re: two"]


def test_outside_a_handler_a_chat_without_an_id_is_not_remembered(keys):
    fleet.chat("one")
    assert not keys("talk:*")


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("take", ["c", "re: c", "d"]),
        ("agent", ["a", "re: a", "b", "re: b", "c", "re: c", "d"]),
        ("explicit", ["d"]),
    ],
)
def test_what_a_handler_remembers_by_default(mode, expected, memory, talker, shown):
    memory(CONVERSATION_ID=mode)
    talker()
    fleet.call(Remark(text="a b"), 10)
    fleet.call(Remark(text="c d"), 10)
    assert shown() == expected


def test_a_resolver_names_conversations(memory, talker):
    memory(RESOLVER=f"{__name__}.PerTenant")
    talker()
    fleet.call(Remark(text="a"), 10, tags={"desk": "sales"})
    fleet.chat("b", conversation="sales")
    fleet.chat("c", conversation="secret")

    assert [each.id for each in fleet.conversations()] == ["tenant-7/sales"]
    assert stored("tenant-7/sales") == ["a", "re: a", "b", "re: b"]


def test_false_neither_reads_nor_adds(in_handler, shown):
    task = in_handler(lambda: [fleet.chat("a").text, fleet.chat("aside", conversation=False).text][1])
    task.result(10)
    assert (shown(), stored(task.id)) == (["aside"], ["a", "re: a"])


def test_with_memory_off_an_id_raises(chat, configure, model):
    configure(MEMORY={})
    with pytest.raises(Misconfigured, match="ENABLED"):
        chat("a", conversation="c")
    assert not model.requests
    assert chat("a", conversation=False).text == "re: a"


@pytest.mark.parametrize(
    "bad", ["", True, 1.5, b"x", "a\0", "\ud800", "x" * 256], ids=lambda bad: ascii(bad)[:9]
)
def test_a_bad_id_is_refused(bad):
    with pytest.raises(InvalidInput, match="conversation id"):
        fleet.chat("a", conversation=bad)


@pytest.mark.parametrize("bad", [None, False])
def test_no_conversation_has_no_handle(bad):
    with pytest.raises(InvalidInput):
        fleet.conversation(bad)


@pytest.mark.parametrize("given", [0, uuid.UUID(int=5), "é/ {x}"])
def test_an_id_is_its_text(given):
    fleet.chat("a", conversation=given)
    assert stored(str(given)) == ["a", "re: a"]


def test_each_owner_has_their_own(make_user, shown):
    ann, bob = make_user(), make_user()
    for owner, text in [(ann, "ann"), (None, "nobody"), (bob, "bob")]:
        fleet.chat(text, conversation="c", owner=owner)
        assert shown() == [text]

    assert fleet.conversation("c", bob).erase()
    assert not fleet.conversation("c", bob).erase()
    assert (stored("c", ann.pk), stored("c", bob), stored("c")) == (
        ["ann", "re: ann"],
        [],
        ["nobody", "re: nobody"],
    )
    with pytest.raises(InvalidInput):
        fleet.conversations(AnonymousUser())


def test_a_handler_talks_as_its_tasks_owner(memory, talker, make_user):
    memory(CONVERSATION_ID="agent")
    talker()
    ann, bob = make_user(), make_user()
    fleet.call(Remark(text="ann"), 10, owner=ann)
    fleet.call(Remark(text="bob"), 10, owner=bob)

    [record] = fleet.conversations(bob)
    assert (record.agent, stored(record.id, bob)) == ("local/talker", ["bob", "re: bob"])
    assert fleet.conversations() == []


async def test_the_async_twins():
    await fleet.achat("a", conversation="c", owner="7")
    conversation = fleet.conversation("c", "7")

    assert [each["content"] for each in await conversation.amessages()] == ["a", "re: a"]
    assert [each.id for each in await fleet.aconversations("7")] == ["c"]
    assert await conversation.aerase()
    assert (await conversation.amessages(), await fleet.aconversations("7")) == ([], [])


def test_a_turn_renews_the_ttl_and_nothing_outlives_it(memory, keys, shared_redis):
    fleet.conversation("c").messages()
    before = {*keys(), *(each.replace(b":meta", b":sequence") for each in keys())}
    fleet.chat("a", conversation="c")
    [key] = keys("talk:*")
    shared_redis.client.pexpire(key, 60_000)
    fleet.chat("b", conversation="c")
    assert shared_redis.client.ttl(key) > 23 * 3600

    shared_redis.client.delete(*set(keys()) - before)
    memory(TTL="200ms")
    fleet.chat("a", conversation="d")
    fleet.conversation("never").erase()
    until(lambda: set(keys()) <= {*before, *keys("usage"), *keys("settled:*")})  # The calls' usage is kept.
    assert stored("d") == []


@pytest.mark.parametrize("journal", [True, False])
@pytest.mark.parametrize("stamped", [True, False])
def test_each_turn_lands_once_across_attempts(stamped, journal, configure, in_handler, model):
    configure(JOURNAL={"ENABLED": journal})

    def work():
        for word in ("a", "b", "a"):
            fleet.chat(f"{word} {time.time_ns() if stamped else ''}", conversation="c")
            if word == "b" and current_take().attempt < 3:
                raise Retry(after=0)

    in_handler(work).result(10)

    assert [each[0] for each in stored("c")[::2]] == ["a", "b", "a"]
    assert {len(each["messages"]) for each in model.requests} == {1, 3, 5}  # None saw its own earlier try.
    assert len(model.requests[-1]["messages"]) == 5


def test_a_retry_that_skips_a_finished_item_keeps_its_turn(in_handler):
    left = ["a", "b"]

    def work():
        fleet.chat(left.pop(0), conversation="c")
        if left:
            raise Retry(after=0)

    in_handler(work).result(10)
    assert stored("c")[::2] == ["a", "b"]


def test_a_turn_lands_once_when_its_worker_is_lost(run, model):
    first_run, ran = threading.Event(), []

    def book() -> str:
        ran.append(1)
        return "booked"

    @agent
    class Clerk:
        @take(result_space=None)
        async def handle(self, remark: Remark):
            await fleet.achat(f"Book it, at {time.time()}", tools=[book], conversation="c")
            if not first_run.is_set():
                first_run.set()
                await asyncio.Event().wait()

    model.reply(Call("book"))
    worker, task = run(Clerk), fleet.submit(Remark(text=""))
    assert first_run.wait(10)
    worker.drain(0)
    worker.join()
    run(Clerk)
    task.result(10)

    assert (stored("c")[1:], ran) == ([None, "booked", "re: booked"], [1])


def test_a_task_that_reuses_a_forgotten_key_adds_its_own_turn(configure, memory, talker, keys):
    memory(CONVERSATION_ID="agent")
    configure(RETENTION={"RESULTS": "300ms"})
    talker()
    for text in ("monday", "tuesday"):
        fleet.call(Remark(text=text), 10, key="daily")
        until(lambda: not keys("r:*"))
    assert stored("local/talker")[::2] == ["monday", "tuesday"]


def test_a_former_holder_adds_nothing(configure, in_handler, model, shared_redis, keys):
    configure(JOURNAL={"ENABLED": False})  # Its writes would be refused first.
    errors = []

    def script(request):
        shared_redis.client.delete(*keys("r:*"))  # The take ends, and its holder hears nothing.
        return "late"

    def work():
        try:
            fleet.chat("a", conversation="c")
        except LeaseLost as error:
            errors.append(error)

    model.script = script
    in_handler(work)
    until(lambda: errors)
    assert stored("c") == []


def test_a_chat_that_fails_adds_nothing(model):
    model.reply(Call("look"), HttpError(400))
    with pytest.raises(openai.BadRequestError):
        fleet.chat("a", tools=[look], conversation="c")
    assert stored("c") == []


def test_a_task_cancelled_between_two_tool_calls_leaves_a_valid_conversation(in_handler, model, shown):
    ended = threading.Event()

    def cancel() -> str:
        fleet.task(current_take().id).cancel()
        return "cancelled"

    def work():
        try:
            fleet.chat("b", tools=[look, cancel], conversation="c")
        finally:
            ended.set()

    fleet.chat("a", conversation="c")
    model.reply(Call("look"), Call("cancel"), Call("look"))
    task = in_handler(work)
    assert ended.wait(10) and task.status() == "cancelled"

    model.reset()
    model.script = strictly(lambda request: "fine")
    fleet.chat("c", conversation="c")
    assert shown() == ["a", "re: a", "c"]


def test_tasks_that_talk_at_once_are_neither_lost_nor_interleaved(run, model):
    together = threading.Barrier(4)

    def echo(text: str) -> str:
        together.wait(10)
        return text

    def script(request):
        last = request["messages"][-1]
        return Call("echo", {"text": last["content"]}) if last["role"] == "user" else last["content"]

    @agent
    class Talker:
        @take(result_space=None)
        def talk(self, remark: Remark):
            fleet.chat(remark.text, tools=[echo], conversation="c")

    model.script = strictly(script)
    run(Talker)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: fleet.call(Remark(text=text), 20), "abcd"))

    said = stored("c")
    assert sorted(said[at : at + 4] for at in range(0, len(said), 4)) == [[x, None, x, x] for x in "abcd"]


def test_redis_holds_nothing_readable(keys, shared_redis):
    fleet.chat("my diagnosis", conversation="clinic-visit", owner="patient-zero")
    [key] = keys("talk:*")
    everything = repr([keys(), shared_redis.client.hgetall(key)])
    assert not any(word in everything for word in ("diagnosis", "clinic", "patient"))


@pytest.mark.parametrize("damage", ["flipped", "renamed", "emptied", "deleted", "foreign"])
def test_tampered_turns_are_skipped(damage, memory, keys, shared_redis, shown, caplog):
    memory(MAX_MESSAGES=4)
    fleet.chat("foreign", conversation="other")
    client, [other] = shared_redis.client, keys("talk:*")
    for text in "abcd":
        fleet.chat(text, conversation="c")
    [key] = set(keys("talk:*")) - {other}
    for number in "23":
        value = client.hget(key, number)
        changed = {
            "flipped": value[:-1] + bytes([value[-1] ^ 1]),
            "renamed": b"\xff" * 32 + value[32:],
            "emptied": b"",
            "foreign": client.hget(other, "1"),
        }
        client.hset(key, number, changed[damage]) if damage in changed else client.hdel(key, number)

    fleet.chat("e", conversation="c")
    assert shown() == ["a", "re: a", "d", "re: d", "e"]
    assert stored("c")[::2] == ["a", "d", "e"]
    assert "was rejected" in caplog.text


def test_only_the_latest_turns_are_kept_even_once_the_limit_is_lowered(memory, keys, shared_redis):
    for text in "abcde":
        fleet.chat(text, conversation="c")
    memory(MAX_TURNS=2)
    fleet.chat("f", conversation="c")

    assert stored("c")[::2] == ["e", "f"]
    [record], [key] = fleet.conversations(), keys("talk:*")
    assert (record.turns, record.size) == (2, sum(shared_redis.client.hstrlen(key, each) for each in "56"))


def test_100_tool_turns_grow_linearly_with_tool_output_capped(memory, model):
    memory(MAX_TOOL_CHARS=500)

    def dump() -> str:
        return "x" * 50_000

    model.script = strictly(
        lambda request: Call("dump") if request["messages"][-1]["role"] == "user" else "ok"
    )
    sizes = []
    for count in (1, 100):
        for _ in range(count):
            fleet.chat("go", tools=[dump], conversation="c")
        sizes.append(fleet.conversations()[0].size)

    assert sizes[1] == 101 * sizes[0] and sizes[0] < 1000
    assert len(stored("c")) == 404
    assert len(model.requests[-1]["messages"]) == 23

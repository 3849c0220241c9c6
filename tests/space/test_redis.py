import asyncio
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from agentspaces_django import Entries, Fail, agent, conf, current_take, fleet, take
from agentspaces_django.exceptions import (
    EntryRejected,
    Misconfigured,
    RedisUnavailable,
    SpaceFull,
    TaskFailed,
    TaskLost,
)
from agentspaces_django.space.link import BlockingLink
from tests.support import until


class Letter(BaseModel):
    text: str = ""


class Reply(BaseModel):
    text: str = ""


def prefix():
    return f"as:{{{conf.settings().group}}}:"


def names(client):
    return {name.decode().removeprefix(prefix()) for name in client.scan_iter(f"{prefix()}*", 5000)}


@pytest.fixture
def client(shared_redis):
    return shared_redis.client


@pytest.fixture
def post():
    @agent
    class Post:
        @take
        def answer(self, letter: Letter):
            current_take().emit_token(letter.text[:50])
            current_take().emit(letter.text[:50])
            if letter.text.startswith("fail"):
                raise Fail(letter.text)
            if letter.text == "nest":
                return Entries(Letter(), fleet.call(Letter(), 20))
            return Reply(text=letter.text)

    return Post


def test_redis_holds_nothing_readable(own_redis, run, post):
    run(post)
    secret = "swordfish"
    letters = [Letter(text=secret), Letter(text=secret * 10_000), Letter(text=f"fail {secret}")]
    tasks = [
        fleet.submit(each, key=f"{secret}{n}", owner=secret, tags={"t": secret})
        for n, each in enumerate(letters)
    ]
    fleet.gather(tasks, 20, return_exceptions=True)
    journal = b"".join(each.read_bytes() for each in own_redis.log.parent.rglob("*.aof"))
    assert tasks[0].id.encode() in journal
    assert secret.encode() not in journal


@pytest.mark.parametrize("where", [None, "text != x"])
def test_damaged_entries_reach_no_handler_and_block_no_others(run, client, space, where):
    seen = []

    @agent
    class Reader:
        @take(where=where)
        def read(self, letter: Letter):
            seen.append(letter.text)

    *damaged, large, good = fleet.submit_many(Letter(text=t) for t in [*"abcde", "f" * 100_000, "good"])
    elsewhere = fleet.space("results").write(Letter(text="elsewhere"))
    flipped, swapped, cut, junk, missing = (f"{prefix()}e:{task.id}" for task in damaged)
    client.set(flipped, (whole := client.get(flipped))[:-1] + bytes([whole[-1] ^ 1]))
    client.set(swapped, client.get(f"{prefix()}e:{good.id}"))
    client.set(cut, client.get(cut)[:40])
    client.set(junk, b"\x01\x94\x90\x01\x02\x03")
    client.delete(missing)
    client.hset(next(client.scan_iter(f"{prefix()}blob:*", 5000)), "0", "other")
    client.zadd(f"{prefix()}q:work:Letter", {elsewhere.id: 1, "f" * 32: 2})
    assert space.read_all(Letter) == [Letter(text="good")]
    run(Reader)
    good.result(20)
    for task in [*damaged, large]:
        with pytest.raises(TaskFailed, match="rejected"):
            task.result(20)
    assert seen == ["good"]


def test_one_tasks_result_cannot_pass_for_anothers(run, post, client):
    run(post)
    tasks = fleet.submit_many([Letter(text="a"), Letter(text="b")])
    fleet.gather(tasks, 20)
    client.copy(f"{prefix()}r:{tasks[0].id}", f"{prefix()}r:{tasks[1].id}", replace=True)
    with pytest.raises(EntryRejected, match="not that task's answer"):
        tasks[1].result()


def test_nothing_of_a_task_outlives_retention(run, post, client, configure, monkeypatch):
    monkeypatch.setattr("agentspaces_django.runtime.worker.CHORE_INTERVAL", 0.05)
    configure(RETENTION={"RESULTS": 1, "DEAD_LETTERS": 1, "TOKENS": 0.1})
    space = fleet.space("results")
    owed = fleet.submit(Reply(), space="results")
    run(post)
    before = names(client)
    tasks = fleet.submit_many(Letter(text=text) for text in ["a", "b" * 100_000, "fail", "nest"])
    space.write(Letter(text="c" * 100_000))
    space.write(Letter(), lease="1ms")
    space.write(Letter()).cancel()
    space.take(Letter).release()
    fleet.gather(tasks, 20, return_exceptions=True)
    # Bells and chores lapse within two minutes, whatever the retention.
    until(
        lambda: not {name for name in names(client) - before if not name.startswith(("bell:", "chore:"))}, 10
    )
    with pytest.raises(TaskLost):
        tasks[0].status()
    assert owed.status() == "queued"


def test_an_entry_that_a_stopped_handler_wants_outlives_retention(run, post, configure, space):
    configure(RETENTION={"RESULTS": 0.5})
    worker = run(post)
    worker.drain(0)
    worker.join()
    wanted = space.write(Letter())
    space.write(Reply())
    space.take(Reply).release()
    until(lambda: space.read(Reply) is None)
    assert wanted.status() == "queued"


def test_a_dead_letter_keeps_its_events_after_its_parent_has_gone(run, post, configure):
    @agent
    class Sender:
        @take
        def send(self, reply: Reply):
            return fleet.gather([fleet.submit(Letter(text="fail"))], 20, return_exceptions=True)[0].task_id

    configure(RETENTION={"RESULTS": 0.5})
    run(post, Sender)
    parent = fleet.submit(Reply())
    child = fleet.task(parent.result(20))
    until(lambda: isinstance(fleet.gather([parent], return_exceptions=True)[0], TaskLost))
    assert list(child.events(timeout=1))[-1].data == {"reason": "fail"}


def test_one_off_filters_leave_nothing_for_long(space, client):
    for text in "abc":
        space.write(Letter(text=text))
        space.take(Letter, where=f"text = {text}").complete()
    lives = [client.ttl(prefix() + name) for name in names(client) if name.startswith("cursor:")]
    assert 0 < min(lives) <= max(lives) <= 600


def test_a_nearly_full_redis_refuses_new_work_and_finishes_the_old(own_redis):
    space = fleet.space("work")
    task = space.write(Letter())
    own_redis.client.config_set("maxmemory", own_redis.client.info()["used_memory"] + 6 * 2**20)
    with pytest.raises(SpaceFull, match="maxmemory") as caught:
        fleet.submit_many([Letter(text="x" * 20_000)] * 500, space="results")
    assert 0 < len(caught.value.sent) == len(fleet.space("results").read_all(Letter))
    own_redis.client.config_set("maxmemory", 2**20)
    until(lambda: f"{prefix()}chore:memory" not in own_redis.client)
    for size in (1, 100_000):
        with pytest.raises(SpaceFull):
            space.write(Letter(text="x" * size))
    space.take(Letter).complete(Reply(text="y" * 100_000))
    assert len(task.result(5).text) == 100_000


def test_a_redis_that_evicts_is_refused(own_redis):
    own_redis.client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(Misconfigured, match="noeviction"):
        fleet.space("work").write(Letter())


@pytest.mark.parametrize("change", [("^redis://:", "redis://:wrong"), ("/0$", "/99")])
def test_a_wrong_password_or_database_names_the_setting(shared_redis, configure, change):
    configure(REDIS_URL=re.sub(*change, shared_redis.url))
    space = fleet.space("work")
    for act in (lambda: space.write(Letter()), lambda: asyncio.run(space.awrite(Letter()))):
        with pytest.raises(Misconfigured, match="REDIS_URL"):
            act()


@pytest.mark.parametrize(("stop", "why"), [(signal.SIGKILL, ""), (signal.SIGSTOP, "Timeout|in time")])
def test_callers_are_told_when_redis_is_down_or_silent(own_redis, monkeypatch, stop, why):
    monkeypatch.setattr("agentspaces_django.space.link.PATIENCE", 0.1)
    monkeypatch.setattr("agentspaces_django.space.link.TIMEOUT", 0.5)
    space = fleet.space("work")
    task = space.write(Letter())
    own_redis.signal(stop)
    try:
        for act in (task.result, lambda: asyncio.run(fleet.acall(Letter(), space="work"))):
            with pytest.raises(
                RedisUnavailable, match=f"{own_redis.port}/0 is unavailable .*({why})"
            ) as caught:
                act()
            assert "@" not in str(caught.value)
    finally:
        own_redis.kill()


def test_waiters_and_workers_carry_on_after_a_restart(own_redis, run, post):
    task = fleet.submit(Reply(), space="results")
    run(post)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(task.result, 30)
        until(lambda: f"bell:end:{task.id}" in names(own_redis.client))
        own_redis.kill()
        own_redis.start().wait()
        assert fleet.call(Letter(text="a"), 20) == Reply(text="a")
        fleet.space("results").take(Reply).complete("late")
        assert waiter.result() == "late"


def test_a_cleared_redis_loses_its_waiters_tasks_and_is_used_again(own_redis, run, post, monkeypatch):
    monkeypatch.setattr("agentspaces_django.tasks.waiting.RECHECK", 0.1)
    task = fleet.submit(Reply(), space="results")
    run(post)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(task.result, 30)
        until(lambda: f"bell:end:{task.id}" in names(own_redis.client))
        own_redis.client.flushall()
        assert isinstance(waiter.exception(), TaskLost)
    assert fleet.call(Letter(text="a"), 20) == Reply(text="a")


def test_a_script_whose_reply_is_lost_takes_effect_once(space, monkeypatch):
    send = BlockingLink._send

    async def lose_first_reply(self, *command):
        reply = await send(self, *command)
        if command[-1] == b"0":
            raise ConnectionResetError
        return reply

    monkeypatch.setattr(BlockingLink, "_send", lose_first_reply)
    first, second, third = (space.write(Letter(text=text)) for text in "abc")
    space.take(Letter).release()
    space.take(Letter).complete(Reply())
    assert second.cancel()
    assert space.read_all(Letter) == [Letter(text="c")]
    assert space.read_all(Reply) == [first.result(0)]
    assert [event.type for event in first.events()] == ["started", "restarted", "started", "result"]
    assert third.status() == "queued"

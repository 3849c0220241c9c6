import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from agentspaces_django import Entries, Tagged, fleet
from agentspaces_django.exceptions import InvalidInput, LeaseLost, TaskExpired, TaskFailed
from tests.support import until


class Parcel(BaseModel):
    n: int


@dataclass
class Receipt:
    n: int


def numbers(entries):
    return [each.n for each in entries]


def test_reads_leave_entries_and_takes_remove_them_oldest_first(space):
    for n in range(450):
        space.write(Parcel(n=n))
    assert space.read(Parcel) == Parcel(n=0)
    assert numbers(space.read_all(Parcel)) == list(range(450))
    assert numbers(space.read_all(Parcel, limit=3)) == [0, 1, 2]
    assert [space.take(Parcel).entry.n for _ in range(3)] == [0, 1, 2]
    assert space.read(Parcel) == Parcel(n=3)
    assert space.take(Parcel, where="n > 440").entry.n == 441


def test_types_and_spaces_are_apart(space):
    space.write(Parcel(n=1))
    assert space.read(Receipt) is None
    assert fleet.space("results").take(Parcel, timeout="20ms") is None
    assert fleet.space("results").read_all(Parcel, timeout=0.02) == []


def test_a_released_entry_keeps_its_place_and_its_attempts(space):
    space.write(Parcel(n=1))
    space.write(Parcel(n=2))
    for _ in range(5):
        held = space.take(Parcel)
        assert (held.entry.n, held.attempt) == (1, 1)
        held.release()


def test_each_entry_has_one_holder_among_racing_takers(space):
    for n in range(200):
        space.write(Parcel(n=n))

    def drain(where):
        return [held.entry.n for held in iter(lambda: space.take(Parcel, where=where), None)]

    with ThreadPoolExecutor(6) as pool:
        taken = pool.map(drain, [None, "n >= 0", "n < 100"] * 2)
    assert sorted(n for each in taken for n in each) == list(range(200))


@pytest.mark.parametrize("where", [None, "n = 2"])
async def test_waiting_reads_and_takes_get_a_later_write(space, where):
    reader = asyncio.create_task(space.aread(Receipt, where=where, timeout=None))
    taker = asyncio.create_task(space.atake(Parcel, where=where, timeout=None))
    assert not (await asyncio.wait([reader, taker], timeout=0.05))[0]
    await space.awrite(Parcel(n=2))
    held = await taker
    await held.arenew()
    await held.arelease()
    await (await space.atake(Parcel)).acomplete(Receipt(2))
    assert await reader == Receipt(2)
    assert await space.aread_all(Parcel) == []


def test_an_entry_goes_when_its_write_lease_ends(space):
    task = space.write(Parcel(n=1), lease="100ms")
    space.write(Parcel(n=2))
    until(lambda: numbers(space.read_all(Parcel)) == [2])
    assert space.take(Parcel).entry.n == 2
    with pytest.raises(TaskExpired):
        task.result(5)


def test_a_former_holder_changes_nothing(space):
    task = space.write(Parcel(n=1))
    former = space.take(Parcel, lease="50ms")
    current = space.take(Parcel, timeout=10)
    assert current.attempt == 2
    for act in (former.renew, former.release, lambda: former.complete(Receipt(1))):
        with pytest.raises(LeaseLost):
            act()
    assert task.status() == "running"
    current.complete(Receipt(2))
    with pytest.raises(LeaseLost):
        current.complete(Receipt(3))
    assert space.read_all(Receipt) == [task.result(5)] == [Receipt(2)]


def test_a_renewed_take_outlasts_its_first_lease(space):
    space.write(Parcel(n=1))
    space.write(Parcel(n=2))
    renewed = space.take(Parcel, lease=1)
    renewed.renew("1m")
    space.take(Parcel, lease=1)
    assert space.take(Parcel, timeout=10).entry.n == 2
    renewed.complete()


def test_an_entry_whose_takes_keep_lapsing_becomes_a_dead_letter(space):
    task = space.write(Parcel(n=1))
    for attempt in (1, 2, 3):
        assert space.take(Parcel, lease="1ms", timeout=10).attempt == attempt
        until(lambda: task.status() != "running")
    with pytest.raises(TaskFailed, match="lease ran out"):
        task.result(5)


def test_a_completion_writes_all_its_entries_or_none(space):
    task = space.write(Parcel(n=0))
    held = space.take(Parcel)
    with pytest.raises(InvalidInput, match="not a valid Receipt"):
        held.complete(Entries(Receipt(1), Receipt("two")))
    with pytest.raises(InvalidInput, match="1,001 entries"):
        held.complete(Entries(*map(Receipt, range(1001))))
    with pytest.raises(InvalidInput, match="no space 'nowhere'"):
        held.complete(Receipt(1), result_space="nowhere")
    assert space.read(Receipt) is None

    held.complete(Entries(*map(Receipt, range(999)), Tagged(Receipt(999), last=True)), result_space="results")
    results = fleet.space("results")
    assert numbers(results.read_all(Receipt)) == numbers(task.result(5)) == list(range(1000))
    assert results.read_all(Receipt, tags="last") == [Receipt(999)]


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda space: fleet.space("wrok"), "Did you mean 'work'"),
        (lambda space: space.write({"n": 1}), "pydantic model or a dataclass"),
        (lambda space: space.write(Parcel), "is a class"),
        (lambda space: space.write(Parcel.model_construct(n="x")), "n: Input should be a valid integer"),
        (lambda space: space.write(Parcel(n=1), lease="soon"), "lease='soon'"),
        (lambda space: space.write(Parcel(n=1), tags={"a b": 1}), "tag name"),
        (lambda space: space.write(Parcel(n=1), owner="\ud800"), "owner="),
        (lambda space: space.read(Parcel(n=1)), "Pass the class"),
        (lambda space: space.take("Parcel"), "pydantic model or a dataclass"),
        (lambda space: space.take(Parcel, lease=0), "lease=0"),
        (lambda space: space.read(Parcel, timeout=-1), "timeout=-1"),
        (lambda space: space.read_all(Parcel, limit=0), "limit=0"),
    ],
)
def test_bad_input_is_refused_with_its_cause(space, act, cause):
    with pytest.raises(InvalidInput, match=cause):
        act(space)
    assert space.read(Parcel) is None


async def test_a_take_that_is_cancelled_during_its_claim_gives_the_entry_back(space, shared_redis):
    await space.awrite(Parcel(n=1))
    shared_redis.client.client_pause(300)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(space.atake(Parcel), 0.1)

    assert (await space.atake(Parcel, timeout=10)).entry == Parcel(n=1)


def test_a_damaged_record_does_not_block_the_entries_behind_it(space, shared_redis):
    damaged, _ = space.write(Parcel(n=1)), space.write(Parcel(n=2))
    [key] = shared_redis.client.keys(f"*:r:{damaged.id}")
    shared_redis.client.set(key, b"\xc1 not a record")

    assert space.take(Parcel).entry == Parcel(n=2)

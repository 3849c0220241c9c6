import threading

import pytest
from pydantic import BaseModel

from agentspaces_django import Fail, Retry, agent, current_take, fleet, reduce, status
from agentspaces_django.exceptions import TaskFailed
from tests.coordination.agents import stop
from tests.support import until


class Sale(BaseModel):
    shop: str | None
    amount: int


class Takings(BaseModel):
    shop: str
    amounts: list[int]
    padding: str = ""


def add(state, sale):
    return Takings(shop=sale.shop, amounts=[*(state.amounts if state else []), sale.amount])


def till(fold=add, **options):
    @agent
    class Till:
        @reduce("shop", **options)
        def fold(self, state: Takings | None, sale: Sale) -> Takings | None:
            return fold(state, sale)

    return Till


def sell(shop, amounts, **options):
    return fleet.submit_many([Sale(shop=shop, amount=each) for each in amounts], **options)


def states():
    return {each.shop: each.amounts for each in fleet.space("work").read_all(Takings)}


def test_each_key_is_folded_in_order_into_one_readable_state(run):
    run(till())
    tasks = fleet.submit_many(Sale(shop=f"s{each % 3}", amount=each) for each in range(600))
    assert fleet.gather(tasks, timeout=60)[3].amounts == [0, 3]
    assert states() == {f"s{shop}": list(range(shop, 600, 3)) for shop in range(3)}
    assert len(fleet.space("work").read_all(Takings)) == 3


def test_a_retry_keeps_the_order_and_a_dead_letter_lets_the_line_go_on(run):
    def fold(state, sale):
        if sale.amount == 20 and current_take().attempt == 1:
            raise Retry(after=0.05)
        if sale.amount == 30:
            raise Fail("No.")
        return add(state, sale)

    run(till(fold))
    fleet.gather(sell("a", range(50)), timeout=30, return_exceptions=True)
    assert states() == {"a": [each for each in range(50) if each != 30]}
    assert len(status.dead_letters()) == 1


def test_a_key_that_fails_or_hangs_holds_up_no_other(run):
    release = threading.Event()

    def fold(state, sale):
        if sale.shop == "failing":
            raise Retry(after="1h")
        if sale.shop == "hanging" and sale.amount == 5:
            release.wait(60)
        return add(state, sale)

    run(till(fold, concurrency=2))
    sell("failing", range(300))
    hanging = sell("hanging", range(50))
    assert fleet.gather(sell("fine", range(10)), timeout=30)[-1].amounts == list(range(10))
    release.set()
    assert fleet.gather(hanging, timeout=30)[-1].amounts == list(range(50))


def test_a_cancelled_element_is_left_out(run):
    tasks = sell("a", range(4), space="work")
    tasks[0].cancel(), tasks[2].cancel()
    run(till())
    assert tasks[3].result(20).amounts == [1, 3]


def test_an_element_without_its_key_fails_and_says_so(run):
    run(till())
    with pytest.raises(TaskFailed, match="no value in its key field 'shop'"):
        fleet.call(Sale(shop=None, amount=1), timeout=20)


def test_none_forgets_the_state(run):
    run(till(lambda state, sale: add(state, sale) if sale.amount else None))
    assert fleet.gather(sell("a", [1, 2, 0, 3, 0]), timeout=20)[2:] == [
        None,
        Takings(shop="a", amounts=[3]),
        None,
    ]
    assert states() == {}


def test_the_state_outlives_a_taker_a_changed_filter_and_the_retention(run, configure):
    configure(RETENTION={"RESULTS": "300ms"})
    big = lambda state, sale: add(state, sale).model_copy(update={"padding": "x" * 100_000})  # noqa: E731
    worker = run(till(big))
    sell("a", [1])
    fleet.space("work").take(Takings, timeout=20).complete()
    fleet.space("results").write(Sale(shop="marker", amount=0))
    until(lambda: not fleet.space("results").read(Sale))
    stop(worker)
    run(till(big, where="amount > 0"))
    sell("a", [2])
    assert until(states) == {"a": [1, 2]}


def test_elements_too_large_for_one_page_are_all_folded_in_order(run, monkeypatch):
    monkeypatch.setattr("agentspaces_django.space.lanes.MOST_LOADED", 50)
    tasks = sell("a", range(9), space="work")
    run(till())
    assert tasks[-1].result(20).amounts == list(range(9))


def test_per_owner_keeps_a_state_for_each(run):
    run(till(per_owner=True))
    tasks = sell("a", [1], owner="7") + sell("a", [2], owner="8") + sell("a", [3], owner="7")
    assert [each.amounts for each in fleet.gather(tasks, timeout=20)] == [[1], [2], [1, 3]]

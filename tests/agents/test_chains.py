import pytest
from pydantic import BaseModel

from agentspaces_django import Entries, Tagged, agent, current_take, fleet, take
from agentspaces_django.exceptions import NotPermitted, TaskFailed
from tests.support import until


class Draft(BaseModel):
    n: int = 0


class Proof(BaseModel):
    n: int = 0


class Print(BaseModel):
    owner: str | None


def test_a_chain_crosses_spaces_by_tags_and_keeps_its_owner(run, user):
    @agent
    class Press:
        @take(result_space="results")
        def proof(self, draft: Draft):
            return Entries(Proof(n=1), Tagged(Proof(n=2), ready="yes"))

        @take(space="results", tags="ready=yes", where="n > 1", result_space=None)
        async def finish(self, proof: Proof) -> Print:
            return Print(owner=current_take().owner)

    run(Press)
    task = fleet.submit(Draft(), owner=user)
    results = [event.data for event in task.events(children=True, timeout=20) if event.type == "result"]
    assert results == [[{"n": 1}, {"n": 2}], {"owner": str(user.pk)}]
    assert task.result() == [Proof(n=1), Proof(n=2)]
    assert fleet.space("results").read_all(Proof) == [Proof(n=1)]
    assert fleet.space("results").read(Print) is fleet.space("work").read(Proof) is None


@pytest.mark.parametrize("where", [None, "n >= 0"])
def test_a_handler_is_not_fed_its_own_output(run, where):
    @agent
    class Editor:
        @take(where=where, concurrency=1)
        def edit(self, draft: Draft) -> Draft:
            return Draft(n=draft.n + 1)

    run(Editor)
    assert [fleet.call(Draft(n=n), 20).n for n in (0, 10, 20)] == [1, 11, 21]
    assert [fleet.space("work").take(Draft).entry.n for _ in range(3)] == [1, 11, 21]


def test_a_chain_stops_after_100_hops(run):
    @agent
    class Editor:
        @take(own_output=True)
        async def edit(self, draft: Draft) -> Draft:
            return Draft(n=draft.n + 1)

    run(Editor)
    *_, last_result, _, end = fleet.submit(Draft()).events(children=True, timeout=30)
    assert last_result.data == {"n": 100}
    with pytest.raises(TaskFailed, match="limit of 100 hops"):
        fleet.task(end.task).result(0)


def test_children_inherit_the_owner_and_stop_at_the_depth_limit(run):
    @agent
    class Nester:
        @take(concurrency=1)
        def nest(self, draft: Draft):
            try:
                return fleet.call(Draft(n=draft.n + 1), 20)
            except NotPermitted:
                return [draft.n, current_take().owner]

    run(Nester)
    assert fleet.call(Draft(), 20, owner=7) == [8, "7"]


@pytest.mark.parametrize("value", [None, False, 0, "", [], {"a": [1.5, None]}])
def test_a_plain_value_goes_only_to_the_caller(run, value):
    @agent
    class Plain:
        @take
        def give(self, draft: Draft):
            return value

    run(Plain)
    assert repr(fleet.call(Draft(), 20)) == repr(value)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (object, "cannot be stored as JSON"),
        (lambda: Entries(Proof(), "text"), "str is neither"),
        (lambda: Entries(*[Proof()] * 1001), "1,001 entries"),
        (lambda: "x" * 2**25, "limit of 32 MiB"),
    ],
)
def test_a_result_that_cannot_be_stored_fails_at_once_and_writes_nothing(run, result, cause):
    @agent
    class Careless:
        @take
        def give(self, draft: Draft):
            return result()

    run(Careless)
    with pytest.raises(TaskFailed, match=f"attempt 1.*{cause}"):
        fleet.call(Draft(), 20)
    assert fleet.space("work").read(Proof) is None


def test_a_changed_filter_finds_the_work_that_the_old_one_passed_over(run):
    def deploy(where):
        @agent
        class Picker:
            @take(where=where)
            def pick(self, draft: Draft):
                return draft.n

        return run(Picker)

    old = deploy("n = 2")
    passed_over = fleet.submit(Draft(n=1))
    assert fleet.call(Draft(n=2), 20) == 2
    old.drain(0)
    old.join()
    until(lambda: not fleet.agents())
    deploy("n < 2")
    assert passed_over.result(20) == 1

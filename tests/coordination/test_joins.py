import pytest
from pydantic import BaseModel

from agentspaces_django import Part, agent, current_take, fleet, join, status
from tests.coordination.agents import stop
from tests.support import until


class Summary(BaseModel):
    doc: int | None = None
    text: str = ""
    pages: int = 0


class Names(BaseModel):
    doc: str


class Page(BaseModel):
    doc: int
    number: int


class Mood(BaseModel):
    doc: int


def write(*entries, **options):
    for entry in entries:
        fleet.space("work").write(entry, **options)


def merger(**options):
    @agent
    class Merger:
        fired = []

        @join("doc", **options)
        def merge(self, summary: Summary, names: Names, mood: Mood | None, key: str, missing: list[str]):
            self.fired.append((key, bool(summary), bool(names), bool(mood), missing))
            Merger.summary, Merger.owner = summary, current_take().owner

    return Merger


def test_it_fires_once_with_an_early_optional_part_and_without_an_absent_one(run):
    cls = merger()
    run(cls)
    write(Mood(doc=1), Summary(doc=1), Summary(doc=2), Names(doc="1"), Names(doc="2"))
    until(lambda: len(cls.fired) == 2)
    write(Summary(doc=1), Names(doc="1"), Summary(doc=3), Names(doc="3"))
    until(lambda: len(cls.fired) == 3)
    assert sorted(cls.fired) == [
        ("1", True, True, True, []),
        ("2", True, True, False, []),
        ("3", True, True, False, []),
    ]
    assert len(fleet.space("work").read_all(Summary)) == 4


def test_it_settles_for_stragglers(run):
    cls = merger(settle="1s")
    run(cls)
    write(Summary(doc=1), Names(doc="1"), Mood(doc=1))
    assert until(lambda: cls.fired) == [("1", True, True, True, [])]


def test_it_times_out_with_what_it_has(run):
    cls = merger(within="50ms", on_timeout="fire")
    run(cls)
    write(Summary(doc=1))
    assert until(lambda: cls.fired) == [("1", True, False, False, ["names"])]


def test_by_default_a_timeout_is_a_dead_letter_that_a_late_part_can_mend(run):
    cls = merger(within="50ms")
    run(cls)
    write(Summary(doc=1))
    [dead] = until(status.dead_letters)
    assert dead["reason"] == "The join timed out, lacking names."
    write(Names(doc="1"))
    assert fleet.task(dead["task"]).retry()
    assert until(lambda: cls.fired) == [("1", True, True, False, [])]


def test_downtime_is_no_timeout(run):
    cls = merger(within="1ms", on_timeout="fire")
    stop(run(cls))
    write(*(Summary(doc=each) for each in range(250)), *(Names(doc=str(each)) for each in range(250)))
    run(cls)
    until(lambda: len(cls.fired) == 250)
    assert {tuple(each[4]) for each in cls.fired} == {()}


@pytest.mark.parametrize("counted_by", ["pages", "Summary.pages"])
def test_a_part_is_counted_by_a_field(run, counted_by):
    fired = {}

    @agent
    class Binder:
        @join("doc", [Summary, Part(Page, counted_by=counted_by)])
        async def bind(self, summary, pages):
            fired[summary.doc] = [each.number for each in pages]

    run(Binder)
    write(Page(doc=1, number=1), Summary(doc=1, pages=3), Page(doc=1, number=2), Summary(doc=2, pages=0))
    assert until(lambda: fired) == {2: []}
    write(Page(doc=1, number=3))
    assert until(lambda: fired.get(1)) == [1, 2, 3]


def test_parts_have_their_own_space_filter_and_least_count(run):
    fired = []

    @agent
    class Binder:
        @join("doc", {"pages": Part(Page, at_least=2, space="results", where="number > 0")})
        def bind(self, pages: list[Page]) -> None:
            fired.append([each.number for each in pages])

    run(Binder)
    write(Page(doc=1, number=9))
    for number in range(3):
        fleet.space("results").write(Page(doc=1, number=number))
    assert until(lambda: fired) == [[1, 2]]


def test_a_part_without_its_key_is_reported_and_blocks_nothing(run):
    cls = merger()
    run(cls)
    write(Summary(), Summary(doc=1, text="x" * 600_000), Names(doc="1"))
    assert "no value in its key field 'doc'" in until(status.dead_letters)[0]["reason"]
    until(lambda: hasattr(cls, "owner"))
    assert len(cls.summary.text) == 600_000


def test_a_join_belongs_to_an_owner_only_if_no_part_is_anothers(run):
    cls = merger(concurrency=1)
    run(cls)
    for doc, second, expected in [(1, None, "7"), (2, "8", None)]:
        cls.owner = "unset"
        write(Summary(doc=doc), owner="7")
        write(Names(doc=str(doc)), owner=second)
        until(lambda: cls.owner != "unset")
        assert cls.owner == expected


def test_per_owner_keeps_equal_keys_apart(run):
    cls = merger(per_owner=True)
    run(cls)
    write(Summary(doc=1, text="theirs"), owner="8")
    write(Summary(doc=1, text="mine"), Names(doc="1"), owner="7")
    until(lambda: hasattr(cls, "owner"))
    assert (cls.summary.text, cls.owner) == ("mine", "7")

import pytest
import redis
from django.db import transaction
from pydantic import BaseModel

from agentspaces_django import Fail, Retry, agent, current_take, fleet, notify, status, take
from agentspaces_django.exceptions import TaskLost
from tests.coordination.agents import apart, stop
from tests.support import until


class Note(BaseModel):
    text: str
    level: int = 0


class Echo(BaseModel):
    text: str


def listener(name, **options):
    heard = []

    @agent(name=name)
    class Listener:
        @notify(**options)
        def hear(self, note: Note) -> None:
            heard.append(note.text)

    Listener.heard = heard
    return Listener


def write(*texts, **options):
    return [fleet.space("work").write(Note(text=each), **options) for each in texts]


def test_each_agent_hears_an_entry_and_it_stays_for_its_taker(run):
    first, second = apart(listener("first")), apart(listener("second"))
    run(first, second)
    write("a", "b")
    until(lambda: sorted(first.heard) == sorted(second.heard) == ["a", "b"])
    assert [each.text for each in fleet.space("work").read_all(Note)] == ["a", "b"]


def test_it_hears_what_was_written_while_it_was_down_but_not_before_its_first_run(run):
    cls = listener("late")
    write("before")
    stop(run(cls))
    write(*map(str, range(300)))
    while held := fleet.space("work").take(Note):
        held.complete()
    run(cls)
    until(lambda: len(cls.heard) >= 300)
    assert sorted(cls.heard, key=int) == list(map(str, range(300)))


def test_a_changed_filter_neither_refires_nor_strands(run):
    old = listener("picky", where="level = 0")
    worker = run(old)
    write("heard")
    until(lambda: old.heard)
    stop(worker)
    write("waiting")
    new = listener("picky", where="level < 5", tags="kind")
    write("tagged", tags="kind=x")
    run(new)
    until(lambda: new.heard)
    assert (old.heard, new.heard) == (["heard"], ["tagged"])


def test_the_five_events(run):
    events = []

    @agent
    class Watcher:
        @notify(on="written")
        def written(self, note: Note):
            events.append(f"written {note.text}")

        @notify(on="taken")
        async def taken(self, note: Note):
            events.append(f"taken {note.text}")

        @notify(on="completed")
        def completed(self, note: Note):
            events.append(f"completed {note.text}")

        @notify(on="expired")
        def expired(self, note: Note):
            events.append(f"expired {note.text}")

        @notify(on="reappeared")
        def reappeared(self, note: Note):
            events.append(f"reappeared {note.text}")

    run(Watcher)
    write("kept")
    fleet.space("work").take(Note).release()
    fleet.space("work").take(Note).complete()
    write("brief", lease="50ms")
    until(lambda: len(events) >= 7)
    assert sorted(events) == [
        "completed kept",
        "expired brief",
        "reappeared kept",
        "taken kept",
        "taken kept",
        "written brief",
        "written kept",
    ]


def test_a_reaction_is_retried_with_its_journal_and_then_is_a_dead_letter(run, user):
    steps, seen = [], []

    def charge():
        steps.append(1)

    @agent
    class Flaky:
        @notify(attempts=2)
        def hear(self, note: Note):
            fleet.step(charge)
            seen.append((current_take().owner, current_take().tags))
            raise Retry(after=0)

    run(Flaky)
    write("x", owner=user, tags="k=v")
    [dead] = until(status.dead_letters)
    assert (dead["agent"], dead["attempt"], steps) == ("local/flaky", 2, [1])
    assert seen == [(str(user.pk), {"k": "v"})] * 2


def test_what_it_returns_is_written_and_it_does_not_hear_itself(run):
    @agent
    class Repeater:
        @notify
        def again(self, note: Note) -> Note:
            return Note(text=note.text + "!")

        @notify(where="text = 'a!'")
        def last(self, note: Note) -> Echo:
            return Echo(text=note.text)

    run(Repeater)
    write("a")
    assert fleet.space("work").read(Echo, timeout=10) == Echo(text="a!")
    assert [each.text for each in fleet.space("work").read_all(Note)] == ["a", "a!"]


def test_a_large_entry_outlives_its_task_for_a_reaction_that_is_down(run, configure):
    configure(RETENTION={"RESULTS": "100ms"})
    cls = listener("slow")
    stop(run(cls))
    text = "x" * 700_000
    [task] = write(text)
    fleet.space("work").take(Note).complete()
    until(lambda: not _exists(task))
    run(cls)
    assert until(lambda: cls.heard) == [text]


def _exists(task):
    try:
        return bool(task.status())
    except TaskLost:
        return False


def test_a_rolled_back_write_is_not_heard(run):
    cls = listener("careful")
    run(cls)
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        write("dropped")
        raise ZeroDivisionError
    with transaction.atomic():
        write("kept")
    assert until(lambda: cls.heard) == ["kept"]


def test_a_reaction_is_no_tool_and_no_taker(run):
    @agent
    class Both:
        @notify
        def hear(self, note: Note):
            raise Fail("It must not matter to the task.")

        @take
        def answer(self, note: Note) -> str:
            return note.text

    run(Both)
    assert [each["function"]["name"] for each in fleet.tools().definitions()] == ["fleet_both"]
    assert fleet.call(Note(text="hi"), timeout=10) == "hi"


def test_a_feed_keeps_nothing_once_it_is_read(run, shared_redis, settings):
    cls = listener("tidy")
    run(cls)
    write("a", "b" * 100_000)
    until(lambda: len(cls.heard) == 2)
    assert redis.from_url(shared_redis.url).keys(f"as:{{{settings.AGENTSPACES['GROUP']}}}:feed:*") == []

import pytest
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.exceptions import InvalidInput, TaskLost, TaskTimeout
from tests.support import text_of, until


class Story(BaseModel):
    pass


class Chapter(BaseModel):
    lines: int


@pytest.fixture
def writer():
    @agent
    class Writer:
        @take
        def story(self, story: Story):
            current_take().emit_token("Once")
            lines = fleet.call(Chapter(lines=2), 20)
            current_take().emit_token(" more")
            return lines

        @take
        async def chapter(self, chapter: Chapter):
            for line in range(chapter.lines):
                current_take().emit_token(f"{line},")
                current_take().emit({"line": line})
            return chapter.lines

    return Writer


def test_every_cursor_gives_exactly_the_rest(run, writer):
    run(writer)
    task = fleet.submit(Story())
    tree = list(task.events(children=True, timeout=20))
    own = list(task.events())
    assert own == [event for event in tree if event.task == task.id]
    assert [(event.type, event.data) for event in own] == [
        ("started", None),
        ("token", "Once"),
        ("token", " more"),
        ("result", 2),
    ]
    [child] = {event.task for event in tree} - {task.id}
    assert list(fleet.task(child).events()) == [event for event in tree if event.task == child]
    for index, event in enumerate(tree):
        assert list(task.events(after=event.cursor, children=True, timeout=5)) == tree[index + 1 :]


def test_a_long_log_arrives_whole_and_in_order(run, writer):
    run(writer)
    task = fleet.submit(Chapter(lines=700))
    live = list(task.events(timeout=20))
    assert [event.data["line"] for event in live if event.type == "progress"] == list(range(700))
    assert list(task.events()) == live


def test_compacted_tokens_give_the_same_text_from_every_cursor(run, writer, configure, monkeypatch):
    monkeypatch.setattr("agentspaces_django.runtime.worker.CHORE_INTERVAL", 0.05)
    configure(RETENTION={"TOKENS": "300ms"})
    run(writer)
    task = fleet.submit(Chapter(lines=5))
    before = list(task.events(timeout=20))
    until(lambda: sum(event.type == "token" for event in task.events()) == 1)
    for index, event in enumerate(before):
        assert text_of([*before[: index + 1], *task.events(after=event.cursor)]) == "0,1,2,3,4,"


def test_following_ends_for_tasks_that_never_run(writer):
    with pytest.raises(TaskLost):
        next(fleet.task("0" * 32).events())
    task = fleet.submit(Story())
    with pytest.raises(InvalidInput, match="not a cursor"):
        task.events(after="last")
    with pytest.raises(TaskTimeout):
        next(task.events(timeout="10ms"))
    task.cancel()
    assert [event.type for event in task.events()] == ["cancelled"]

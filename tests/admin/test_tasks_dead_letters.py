import re

import pytest
from django.contrib.admin.models import LogEntry

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.admin.pages import url
from agentspaces_django.admin.tasks import actions, dead_letters
from agentspaces_django.exceptions import Fail, TaskError, TaskLost
from agentspaces_django.tasks import following as following_events
from tests.admin import task_scenes
from tests.admin.task_scenes import Chore, Plan, act, following, listed, text_of

operator, scene, raw = task_scenes.operator, task_scenes.scene, task_scenes.raw


def history(client):
    return [each.change_message for each in LogEntry.objects.filter(user=client.user)]


def test_dead_letters_are_paged_latest_first_with_their_reasons(scene, operator, monkeypatch):
    monkeypatch.setattr(dead_letters, "PAGE_SIZE", 2)
    tasks = scene.dead(3)
    first = operator.get(url("dead_letters"))
    second = operator.get(url("dead_letters") + following(first))
    assert listed(first) + listed(second) == [each.id for each in reversed(tasks)]
    assert "3 dead letters" in text_of(first) and "ValueError: message-fail" in text_of(first)
    assert not following(second)


@pytest.mark.parametrize(("action", "steps"), [("retry", 1), ("retry_fresh", 2)])
def test_a_retry_uses_the_journal_unless_told_not_to(scene, operator, action, steps):
    [task], scene.broken = scene.dead(), False
    act(operator, f"{action}:{task.id}", confirmed=1)
    assert (task.result(20), len(scene.steps)) == ("result-fail", steps)
    assert history(operator) == [f"{actions.ACTIONS[action].past}: {task.id}"]
    assert re.search("Attempt 1 .* message-fail .* Attempt 2", text_of(operator.get(url("task", task.id))))


@pytest.mark.parametrize("action", ["retry", "retry_fresh", "discard"])
def test_ticked_rows_are_acted_on_once_confirmed(scene, operator, action):
    (*ticked, other), scene.broken = scene.dead(3), False
    assert listed(act(operator, action, *ticked)) == [each.id for each in ticked]
    assert ([each.status() for each in ticked], history(operator)) == (["failed"] * 2, [])
    assert listed(act(operator, action, *ticked, confirmed=1)) == [other.id]
    assert b"Skipped 2 tasks" in act(operator, action, *ticked, confirmed=1).content
    assert len(history(operator)) == 1


def test_all_means_those_that_had_failed_when_it_was_asked(scene, operator, monkeypatch):
    scene.dead(3)
    question = act(operator, "discard:all")
    assert "Discard 3 tasks?" in text_of(question)
    [mark], [later] = re.findall(r'name="mark" value="(\d+)"', question.content.decode()), scene.dead()
    monkeypatch.setattr(actions, "MOST_AT_ONCE", 2)
    assert b"Repeat it for 1 more" in act(operator, "discard:all", mark=mark, confirmed=1).content
    assert listed(act(operator, "discard:all", mark=mark, confirmed=1)) == [later.id]


def test_bad_requests_change_nothing(scene, operator):
    [task] = scene.dead()
    assert operator.get(url("task_action"), {"action": f"discard:{task.id}"}).status_code == 405
    for action in ("", "explode", "discard:nonsense", "cancel:all"):
        assert act(operator, action, task, confirmed=1).status_code == 400
    assert b"Tick at least one row" in act(operator, "discard", confirmed=1).content
    assert task.status() == "failed"


def test_discarding_leaves_nothing_of_a_task(scene, raw):
    [task] = scene.dead(text="fail" + "x" * 100_000)
    assert {each.partition(":")[0] for each in raw.traces_of(task)} >= {"r", "e", "j", "v", "dead", "recent"}
    assert task.discard() is True
    assert raw.traces_of(task) + raw.redis.keys(f"{raw.prefix}blob:*") == []
    for call in (task.status, task.result, task.discard, lambda: list(task.events())):
        with pytest.raises(TaskLost):
            call()


def test_only_a_failed_task_is_discarded(scene, operator):
    task = scene.ended(fleet.submit(Chore()))
    assert task.discard() is False
    act(operator, "discard", task, confirmed=1)
    assert task.result() == "result-"


def test_a_discarded_roots_children_keep_their_events(scene, raw):
    root = scene.ended(fleet.submit(Plan(text="give up")))
    [child] = {event.task for event in root.events(children=True)} - {root.id}
    root.discard()
    assert set(raw.traces_of(root)) == {f"v:{root.id}", "compactions"}  # These are the tree's.
    assert raw.redis.zcard(f"{raw.prefix}v:{root.id}") == 2
    assert [event.type for event in fleet.task(child).events(timeout=5)] == ["started", "result"]


def test_a_watcher_of_a_discarded_task_ends(run, monkeypatch):
    @agent
    class Quitter:
        @take
        def quit(self, chore: Chore) -> None:
            for number in range(600):  # More than a page, so the watcher has yet to fetch the ending.
                current_take().emit(number)
            raise Fail("no")

    monkeypatch.setattr(following_events, "RECHECK", 0.05)
    run(Quitter)
    task = fleet.submit(Chore())
    fleet.gather([task], 20, return_exceptions=True)
    watcher = task.events(timeout=10)
    next(watcher)
    task.discard()
    with pytest.raises(TaskLost):
        list(watcher)


def test_a_watcher_of_a_parent_sees_its_discarded_child_fail(run):
    @agent
    class Family:
        @take(result_space=None)
        def parent(self, plan: Plan) -> str:
            try:
                return fleet.call(Chore())
            except TaskError as error:
                return error.task_id

        @take
        def child(self, chore: Chore) -> None:
            raise Fail("no")

    run(Family)
    parent = fleet.submit(Plan(text=""))
    child, watcher = fleet.task(parent.result(20)), parent.events(children=True, timeout=10)
    while next(watcher).task != child.id:
        pass
    child.discard()
    failed, result = watcher
    assert (failed.type, failed.data) == ("failed", {"reason": "the reason is no longer kept"})
    assert result.type == "result"
    assert [event.type for event in parent.events(children=True, timeout=10)] == ["started", "result"]

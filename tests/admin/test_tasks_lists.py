import pytest
from django.conf import settings

from agentspaces_django import fleet
from agentspaces_django.admin.pages import url
from agentspaces_django.admin.tasks import lists
from agentspaces_django.space import listing
from tests.admin import task_scenes
from tests.admin.task_scenes import Chore, Idle, following, listed, text_of
from tests.support import until

operator, scene = task_scenes.operator, task_scenes.scene


def ids(*tasks):
    return [each.id for each in tasks]


def test_filters_pick_by_state_space_type_and_agent(scene, operator):
    done, [failed] = scene.ended(fleet.submit(Chore())), scene.dead()
    running = fleet.submit(Chore(text="hold"))
    until(lambda: running.status() == "running")
    idle, elsewhere = fleet.submit(Idle(), space="work"), fleet.submit(Chore(), space="results")
    doer = fleet.agents()[0].peer + "/doer"

    def shown(**query):
        return listed(operator.get(url("tasks"), query))

    assert shown() == ids(running, idle, elsewhere, failed, done)
    assert shown(state="running") == ids(running)
    assert shown(state="waiting") == shown(state="queued") == ids(idle, elsewhere)
    assert shown(state="ended") == ids(failed, done)
    assert shown(state="failed") == ids(failed)
    assert shown(space="results") == shown(space="results", type="Chore") == ids(elsewhere)
    assert shown(type="Idle") == ids(idle)
    assert shown(agent="doer") == shown(agent=doer) == ids(running, failed, done)
    assert shown(agent="planner") == shown(agent="nobody") == []


def test_an_agent_has_the_waiting_tasks_that_it_would_take(scene, operator):
    scene.worker.drain(0)
    scene.worker.join()
    fleet.submit(Idle(), space="work")
    tasks = [fleet.submit(Chore()), fleet.submit(Chore(), to="doer")]
    assert listed(operator.get(url("tasks"), {"agent": "doer"})) == ids(*tasks)
    assert listed(operator.get(url("tasks"), {"agent": "planner"})) == []


@pytest.mark.parametrize("state", ["waiting", "cancelled"])
def test_pages_give_every_task_once_and_in_order(operator, monkeypatch, state):
    monkeypatch.setattr(lists, "PAGE_SIZE", 4)
    monkeypatch.setattr(listing, "MOST_EXAMINED", 6)
    kinds = [(Idle, "work")] * 9 + [(Chore, "work"), (Idle, "results"), (Idle, "work")] * 4
    tasks = [fleet.submit(kind(), space=space) for kind, space in kinds]
    if state == "cancelled":
        tasks = [each for each in tasks if each.cancel()][::-1]
    seen, query = [], f"?state={state}"
    while query:
        response = operator.get(url("tasks") + query)
        seen, query = seen + listed(response), following(response)
    assert seen == ids(*tasks)


def test_a_search_that_stops_early_says_so_and_can_go_on(operator, monkeypatch):
    monkeypatch.setattr(listing, "MOST_EXAMINED", 5)
    tasks = [fleet.submit(Chore(), space="work"), *fleet.submit_many([Idle()] * 6, space="work")]
    for task in tasks:
        task.cancel()
    first = operator.get(url("tasks"), {"state": "ended", "type": "Chore"})
    assert (listed(first), "Only part was searched" in text_of(first)) == ([], True)
    second = operator.get(url("tasks") + following(first))
    assert (listed(second), "Only part" in text_of(second)) == (ids(tasks[0]), False)


def test_running_tasks_are_found_behind_any_backlog_and_are_paged(scene, operator, monkeypatch):
    monkeypatch.setattr(listing, "MOST_EXAMINED", 5)
    monkeypatch.setattr(lists, "PAGE_SIZE", 2)
    fleet.submit_many([Idle()] * 50, space="work")
    held = fleet.submit_many([Chore(text="hold")] * 3)
    until(lambda: all(each.status() == "running" for each in held))
    first = operator.get(url("tasks"), {"state": "running"})
    assert listed(first) + listed(operator.get(url("tasks") + following(first))) == ids(*held)
    monkeypatch.setattr(listing, "MOST_EXAMINED", 2)
    assert "Only part" in text_of(operator.get(url("tasks"), {"state": "running"}))


def test_the_search_opens_a_task(operator):
    task = fleet.submit(Idle(), space=settings.AGENTSPACES["SPACES"][0], owner=operator.user)
    response = operator.get(url("tasks"), {"id": f" {task.id.upper()} "}, follow=True)
    assert response.redirect_chain == [(url("task", task.id), 302)]
    assert f"Owner {operator.user.username}" in text_of(response)
    assert "32 hexadecimal digits" in text_of(operator.get(url("tasks"), {"id": "abc"}))
    assert operator.get(url("task", "0" * 32)).status_code == 404
    assert operator.get(url("task", "nonsense")).status_code == 404


@pytest.mark.parametrize("value", ["-1", "9" * 16, "9" * 5000, "²", "\0", "a:b %s"])
def test_any_query_gets_a_page(operator, value):
    fleet.submit(Idle(), space="work", owner=value.strip("\0")[:200] or None)
    for page in ("tasks", "dead_letters", "conversations"):
        for name in ("cursor", "page", "space", "agent", "state", "q"):
            response = operator.get(url(page), {"state": "waiting", name: value})
            assert (response.status_code, b"errornote" in response.content) == (200, False)

import pytest
from django.test import Client

from agentspaces_django import fleet
from agentspaces_django.admin import built_in  # noqa: F401  It registers the fragments.
from agentspaces_django.admin.console.live import fragments
from agentspaces_django.admin.pages import url
from agentspaces_django.space import link
from tests.admin import task_scenes
from tests.admin.task_scenes import EVERYTHING, Chore, Idle, Plan, act

operator, scene = task_scenes.operator, task_scenes.scene

MARKUP = "<img src=x onerror=alert(1)>"
PLACES = ("result", "streamed", "progress", "argument", "traceback", "message-fail", "tag", "said")


def fill(scene, word):
    """Puts `word` in every kind of content. Gives the pages, and the fragments with their parameters."""
    plan = scene.ended(fleet.submit(Plan(text=word), tags={"label": f"tag-{word}"}))
    [dead] = scene.dead(text=f"fail-{word}")
    fleet.chat(f"said-{word}", conversation="support")
    [talk] = fleet.conversations()
    pages = [url(name) for name in ("tasks", "dead_letters", "conversations")]
    pages += [url("task", plan.id), url("task", dead.id), url("conversation", talk.digest)]
    return pages, [("tasks", {}), ("dead_letters", {}), ("task", {"id": plan.id}), ("task", {"id": dead.id})]


@pytest.fixture(
    params=["anonymous", "not staff", "", "read_payloads operate submit"]
    + [f"view_fleet {each}" for each in ("", *EVERYTHING[1:])]
)
def visitor(request, staff):
    """A client, with the permissions that count."""
    if request.param == "anonymous":
        client = Client()
    elif request.param == "not staff":
        client = staff(*EVERYTHING, is_staff=False)
    else:
        client = staff(*request.param.split())
    client.may = set(request.param.split()) if "view_fleet" in request.param else set()
    client.refusal = 302 if request.param in ("anonymous", "not staff") else 403
    return client


def test_what_each_visitor_can_read(scene, visitor):
    pages, parts = fill(scene, "hush")
    responses = [visitor.get(each) for each in pages]
    assert {each.status_code for each in responses} == {200 if visitor.may else visitor.refusal}
    seen = "".join(each.content.decode() for each in responses)
    if user := getattr(visitor, "user", None):
        assert {fragments[name].admits(user) for name, _ in parts} == {bool(visitor.may)}
    if visitor.may:
        seen += "".join(fragments[name].html(user, params) for name, params in parts)
        assert "it raised ValueError" in seen or "read_payloads" in visitor.may
    if "read_payloads" in visitor.may:
        assert [each for each in PLACES if f"{each}-" not in seen] == []
    assert ("hush" in seen) == ("read_payloads" in visitor.may)
    assert ('name="action"' in seen) == ("operate" in visitor.may)


def test_what_each_visitor_can_do(scene, visitor, operator):
    dead, waiting = scene.dead(3), fleet.submit(Idle(), space="work")
    fleet.chat("Hello", conversation="support")
    [talk], scene.broken = fleet.conversations(), False
    posts = [
        (url("task_action"), {"action": f"{action}:{task.id}"})
        for action, task in zip(("retry", "retry_fresh", "discard", "cancel"), [*dead, waiting], strict=True)
    ]
    posts += [(url("task_action"), {"action": "discard:all"}), (url("conversation_erase", talk.digest), {})]
    responses = [visitor.post(page, data | {"confirmed": 1}) for page, data in posts]
    if "operate" in visitor.may:
        assert [each.result(20) for each in dead[:2]] == ["result-fail"] * 2
        assert (waiting.status(), fleet.conversations()) == ("cancelled", [])
    else:
        assert {each.status_code for each in responses} == {visitor.refusal}
        assert [each.status() for each in [*dead, waiting]] == ["failed"] * 3 + ["queued"]
        assert len(fleet.conversations()) == 1

    form, before = url("submit") + "?agent=doer", task_scenes.listed(operator.get(url("tasks")))
    assert visitor.get(form).status_code == (200 if "submit" in visitor.may else visitor.refusal)
    visitor.post(form, {"input.text": "hold"})
    after = task_scenes.listed(operator.get(url("tasks")))
    assert len(set(after) - set(before)) == ("submit" in visitor.may)


def test_an_action_needs_the_csrf_token(scene, operator):
    [task], strict = scene.dead(), Client(enforce_csrf_checks=True)
    strict.force_login(operator.user)
    assert act(strict, f"discard:{task.id}", confirmed=1).status_code == 403


def test_markup_stays_text(scene, operator):
    pages, _ = fill(scene, MARKUP)
    owned = scene.ended(fleet.submit(Chore(text="fail"), owner=MARKUP))
    fleet.chat("Hello", conversation=MARKUP, owner=MARKUP)
    [talk] = fleet.conversations(MARKUP)
    responses = [operator.get(each) for each in (*pages, url("conversation", talk.digest))]
    responses += [
        operator.get(url("tasks"), dict.fromkeys(("id", "space", "agent"), MARKUP)),
        operator.get(url("submit"), {"agent": MARKUP}),
        act(operator, "discard", owned),
        operator.post(url("conversation_erase", talk.digest)),
        operator.post(url("conversation_erase", talk.digest), {"confirmed": 1}, follow=True),
    ]
    for response in responses:
        assert b"&lt;img src=x" in response.content
        assert b"<img src=x" not in response.content


def test_pages_say_so_when_redis_is_down(own_redis, operator, configure, model, monkeypatch):
    configure(MEMORY={"ENABLED": True})
    model.reply("Hello")
    fleet.chat("Hello", conversation="support")
    [talk], task = fleet.conversations(), fleet.submit(Idle(), space="work")
    own_redis.kill()
    monkeypatch.setattr(link, "PATIENCE", 0)
    for response in (
        operator.get(url("tasks")),
        operator.get(url("task", task.id)),
        operator.get(url("dead_letters")),
        act(operator, f"retry:{task.id}"),
        operator.post(url("conversation_erase", talk.digest), {"confirmed": 1}),
    ):
        assert b'errornote">Redis at' in response.content
    assert b"support" in operator.get(url("conversations")).content

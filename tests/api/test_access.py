import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from agentspaces_django import fleet
from agentspaces_django.models import Token
from tests.api.agents import Order
from tests.api.calling import order, problem

ROUTES = ["GET agents/", "GET agents/cook/", "GET schema/", "POST tasks/"]
TASK_ROUTES = ["GET tasks/{}/", "GET tasks/{}/result/", "GET tasks/{}/events/", "POST tasks/{}/cancel/"]


class Broken:
    def allows(self, user, task, action):
        raise RuntimeError("private detail")


def ask(api, route, task_id=""):
    method, path = route.format(task_id).split()
    return api.request(method, path, json=order() if path == "tasks/" else None)


def socket_opens(api, host, task_id):
    headers = {name: api.headers[name] for name in ("Authorization", "Cookie") if name in api.headers}
    try:
        with connect(f"ws://{host}/agentspaces/ws/tasks/{task_id}/", additional_headers=headers, proxy=None):
            return True
    except InvalidStatus:
        return False


@pytest.mark.parametrize(
    ("rule", "staff_gets"),
    [
        ("agentspaces_django.web.access.OwnerOnly", [404, 404, 404, 404, False]),
        ("tests.api.calling.StaffToo", [200, 200, 200, 403, True]),
    ],
    ids=["owner only", "staff too"],
)
def test_who_may_do_what(configure, request, caller, host, user, make_user, rule, staff_gets):
    configure(TASK_ACCESS=rule)
    task_id = request.getfixturevalue("api").post("tasks/?wait=20", json=order()).json()["id"]
    users = {"anonymous": None, "other": make_user(), "owner": user}
    users["staff"] = make_user(is_staff=True, is_superuser=True)

    def row(api):
        statuses = [ask(api, route, task_id).status_code for route in ROUTES + TASK_ROUTES]
        return [*statuses, socket_opens(api, host, task_id)]

    for by in ["token", "session"]:
        assert {name: row(caller(each, by)) for name, each in users.items()} == {
            "anonymous": [401, 401, 401, 401, 401, 401, 401, 401, False],
            "other": [200, 200, 200, 202, 404, 404, 404, 404, False],
            "owner": [200, 200, 200, 202, 200, 200, 200, 200, True],
            "staff": [200, 200, 200, 202, *staff_gets],
        }


def test_what_is_not_yours_looks_like_what_does_not_exist(api, make_user):
    theirs = [fleet.submit(Order(dish="slow"), owner=owner) for owner in (make_user(), None)]
    ids = [*(task.id for task in theirs), "0" * 32, "nonsense", "%00"]
    answers = [ask(api, route, task_id) for route in TASK_ROUTES for task_id in ids]
    for name in ["inspector", "local/inspector", "nobody", "other/cook", "*"]:
        answers += [api.get(f"agents/{name}/"), api.post("tasks/", json={"agent": name, "input": 1})]

    assert {(problem(each), each.text) for each in answers} == {((404, "not_found"), answers[0].text)}
    assert {task.status() for task in theirs} <= {"queued", "running"}


def test_a_faulty_rule_admits_no_one_and_shows_nothing(configure, request, caplog):
    configure(TASK_ACCESS=f"{__name__}.Broken")
    api = request.getfixturevalue("api")
    sent = api.post("tasks/?wait=20", json=order())

    assert (sent.status_code, set(sent.json())) == (202, {"id", "status"})
    assert {problem(ask(api, route, sent.json()["id"])) for route in TASK_ROUTES} == {(404, "not_found")}
    assert "private detail" in caplog.text


def test_a_session_needs_its_csrf_token_to_change_anything(api, caller, user):
    task_id = api.post("tasks/", json=order("slow")).json()["id"]
    browser = caller(user, "session")
    foreign = browser.post("tasks/", json=order(), headers={"Origin": "https://other.example"})
    del browser.headers["X-CSRFToken"]

    for refused in [foreign, ask(browser, "POST tasks/"), browser.post(f"tasks/{task_id}/cancel/")]:
        assert problem(refused) == (403, "permission_denied")
    assert browser.get(f"tasks/{task_id}/").json()["status"] != "cancelled"


def test_a_bad_token_is_refused_even_beside_a_session(caller, user, make_user):
    revoked, browser = caller(user), caller(user, "session")
    Token.objects.filter(user=user).delete()
    refusals = [revoked.get("agents/"), caller(make_user(is_active=False)).get("agents/")]
    refusals += [
        browser.get("agents/", headers={"Authorization": each}) for each in [b"Bearer", b"Bearer \xe9"]
    ]

    for refused in refusals:
        assert problem(refused) == (401, "authentication_failed")
        assert refused.headers["WWW-Authenticate"] == "Bearer"
    assert browser.get("agents/", headers={"Authorization": "Basic YTpi"}).status_code == 200

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from agentspaces_django import fleet
from agentspaces_django.web.api import states
from tests.api.agents import Order
from tests.api.calling import API, SQUARE, allow, connections_made, order, problem, waiting
from tests.support import until

either_server = pytest.mark.parametrize("host", ["asgi", "wsgi"], indirect=True)


@either_server
def test_a_task_is_submitted_and_its_result_read(api, gate, user):
    sent = api.post("tasks/", json=order("slow"))
    task_id = sent.json()["id"]
    assert (sent.status_code, sent.json()) == (202, {"id": task_id, "status": "queued"})
    assert sent.headers["Location"] == f"{API}tasks/{task_id}/"

    until(lambda: api.get(f"tasks/{task_id}/").json() == {"id": task_id, "status": "running", "result": None})
    assert problem(api.get(f"tasks/{task_id}/result/")) == (409, "running")

    gate.set()
    result = {"served": "slow", "for": str(user.pk)}
    assert api.get(f"tasks/{task_id}/result/?wait=20").json() == result
    state = api.get(f"tasks/{task_id}/")
    assert state.json() == {"id": task_id, "status": "done", "result": result}
    assert "no-store" in state.headers["Cache-Control"]


@either_server
def test_a_wait_is_woken_by_the_end(api, monkeypatch):
    monkeypatch.setattr(states, "RECHECK", 60)
    done = api.post("tasks/?wait=60", json=order())

    assert (done.status_code, done.json()["result"]["served"]) == (200, "pie")


def test_a_wait_is_bounded(configure, request):
    configure(API={"MAX_WAIT": "100ms"})
    sent = request.getfixturevalue("api").post("tasks/?wait=3600", json=order("slow"))

    assert (sent.status_code, set(sent.json())) == (202, {"id", "status"})


def test_results_that_are_none_or_hold_nan_are_json(api):
    air = api.post("tasks/?wait=20", json=order("air")).json()
    dry = api.post("tasks/", json={"agent": "helper", "type": "Dry", "input": {"plates": 1}}).json()

    assert air["result"] == {"calories": "NaN"}
    assert api.get(f"tasks/{dry['id']}/result/?wait=20").text == "null"


def test_a_failure_shows_only_its_public_reason(api):
    for dish, reason in [("soup", "There is no soup."), ("burnt", "it raised ValueError")]:
        state = api.post("tasks/?wait=20", json=order(dish)).json()
        result = api.get(f"tasks/{state['id']}/result/")

        assert state == {"id": state["id"], "status": "failed", "result": None, "reason": reason}
        assert (problem(result), result.json()["error"]["message"]) == ((409, "failed"), reason)


def test_cancelling_ends_an_open_task_and_leaves_an_ended_one(api):
    for dish, wait, status in [("slow", 0, "cancelled"), ("pie", 20, "done")]:
        task_id = api.post(f"tasks/?wait={wait}", json=order(dish)).json()["id"]
        for _ in range(2):
            assert api.post(f"tasks/{task_id}/cancel/").json() == {"id": task_id, "status": status}
        assert fleet.task(task_id).status() == status


def test_an_idempotency_key_names_one_task_of_one_user(api, caller, user, make_user):
    key = {"Idempotency-Key": "lunch"}
    first = api.post("tasks/?wait=20", json=order(), headers=key).json()["id"]
    again = api.post("tasks/", json=order(agent="local/cook"), headers=key)

    assert (again.status_code, again.json()) == (202, {"id": first, "status": "done"})
    assert problem(api.post("tasks/", json=order("tart"), headers=key)) == (409, "key_conflict")
    assert caller(make_user()).post("tasks/", json=order(), headers=key).json()["id"] != first
    assert fleet.submit(Order(dish="tart"), owner=user, key="lunch").id != first


def test_racing_repeats_make_one_task(api):
    def send(_):
        return api.post("tasks/", json=order(), headers={"Idempotency-Key": "lunch"}).json()["id"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(send, range(8)))) == 1


def test_waiting_requests_hold_no_connection_and_starve_no_one(caller, user, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr(states, "RECHECK", 0.5)
    allow("*")
    api, count = caller(user), 50
    task_id = api.post("tasks/", json=SQUARE).json()["id"]

    with ThreadPoolExecutor(count) as pool, connections_made() as made:
        waits = [pool.submit(api.get, f"tasks/{task_id}/?wait=20") for _ in range(count)]
        until(lambda: waiting(f"end:{task_id}") == count)
        assert len(made) >= count
        before = len(made)
        until(lambda: len(made) > before)  # One of them has refreshed the rules.
        until(lambda: not any(each.connection for each in made), timeout=5)
        assert not any(each.done() for each in waits)

        api.post(f"tasks/{task_id}/cancel/")
        assert {each.result().json()["status"] for each in waits} == {"cancelled"}
    assert waiting("end:") == 0


def test_an_outage_is_a_503_and_never_hides_a_task_that_was_sent(own_redis, caller, user):
    allow("*")
    api = caller(user)
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(api.post, "tasks/?wait=20", json=SQUARE)
        until(lambda: waiting("end:"))
        own_redis.kill()
        refused = api.post("tasks/", json=SQUARE)

        assert (problem(refused), refused.headers["Retry-After"]) == ((503, "unavailable"), "2")
        assert "127.0.0.1" not in refused.text
        assert (sent.result().status_code, sent.result().json()["status"]) == (202, "queued")

from itertools import islice

import pytest

from agentspaces_django.models import Token
from agentspaces_django.web.api import streams
from tests.api.calling import blocks, connections_made, frames, order, problem, waiting
from tests.support import until

pytestmark = pytest.mark.parametrize("host", ["asgi", "wsgi"], indirect=True)


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr(streams, "INTERVAL", 0.05)


def events_of(api, dish, wait=0):
    return f"tasks/{api.post(f'tasks/?wait={wait}', json=order(dish)).json()['id']}/events/"


def test_events_arrive_as_they_happen_even_behind_gzip(api, gate):
    assert api.get("agents/").headers["Content-Encoding"] == "gzip"
    with api.stream("GET", events_of(api, "slow"), headers={"Accept": "text/event-stream"}) as response:
        arriving = frames(response)
        assert response.headers["Content-Type"] == "text/event-stream"
        assert [next(arriving)["type"], next(arriving)["data"]] == ["started", "slow\n\u2028"]
        gate.set()
        assert [(each["type"], each["data"]["served"]) for each in arriving] == [("result", "slow")]


def test_a_stream_resumes_from_any_event_and_a_spent_one_is_a_204(api):
    url = events_of(api, "feast", wait=20)
    assert {each["agent"] for each in frames(api.get(url))} == {"local/cook"}
    url += "?children=1"
    whole = [each for each in blocks(api.get(url)) if "id" in each]
    assert [each["data"]["type"] for each in whole] == ["started", "token", "started", "result", "result"]

    for index, event in enumerate(whole[:-1]):
        rest = [each["data"] for each in whole[index + 1 :]]
        assert list(frames(api.get(f"{url}&after={event['id']}"))) == rest
        assert list(frames(api.get(f"{url}&after=1", headers={"Last-Event-ID": event["id"]}))) == rest
    assert api.get(url, headers={"Last-Event-ID": whole[-1]["id"]}).status_code == 204
    assert problem(api.get(url, headers={"Last-Event-ID": "x"})) == (400, "invalid", "Last-Event-ID")
    assert problem(api.get(f"{url}&after=x")) == (400, "invalid", "after")


class NoChildren:
    def allows(self, user, task, action):
        return task.parent is None


def test_task_access_decides_which_children_are_shown(configure, request, host):
    configure(TASK_ACCESS=f"{__name__}.NoChildren")
    api = request.getfixturevalue("api")

    assert {each["agent"] for each in frames(api.get(events_of(api, "feast") + "?children=1"))} == {
        "local/cook"
    }


def test_a_quiet_stream_is_kept_alive_with_no_connection_and_stops_when_the_client_leaves(api, brisk):
    url = events_of(api, "slow")
    with api.stream("GET", url) as response:
        cursor = list(islice(frames(response), 2))[-1]["cursor"]
    until(lambda: waiting("events:") == 0, timeout=5)

    with connections_made() as made, api.stream("GET", url, headers={"Last-Event-ID": cursor}) as response:
        arriving = blocks(response)
        assert list(islice(arriving, 4)) == [{"": "keep-alive"}] * 4
        assert made and waiting("events:") == 1
        until(lambda: not any(each.connection for each in made), timeout=5)
    until(lambda: waiting("events:") == 0, timeout=5)


def test_a_stream_closes_when_its_user_loses_access(configure, request, caller, user, make_user, brisk):
    configure(TASK_ACCESS="tests.api.calling.StaffToo")
    api = request.getfixturevalue("api")
    url, browser, staff = events_of(api, "slow"), caller(user, "session"), make_user(is_staff=True)

    for watcher, lose in [
        (browser, browser.browser.logout),
        (api, Token.objects.filter(user=user).delete),
        (caller(staff), lambda: type(staff).objects.filter(pk=staff.pk).update(is_staff=False)),
    ]:
        with watcher.stream("GET", url) as response:
            arriving = blocks(response)
            assert not any("event" in each for each in islice(arriving, 5))
            lose()
            *_, last = arriving
        assert (last["event"], last["data"]["error"]["code"]) == ("error", "permission_denied")

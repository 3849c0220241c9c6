"""DRF reads a project's defaults as it is imported, so the awkward project needs a process of its own."""

import json
import sys

from agentspaces_django.testing.processes import Child
from tests.api.calling import client, frames, order, problem


class Host(Child):
    def __init__(self, folder):
        self.ready = folder / "ready.json"
        env = {"DJANGO_SETTINGS_MODULE": "tests.api.host.settings", "TEST_DATABASE": str(folder / "db")}
        super().__init__([sys.executable, "-m", "tests.api.host", str(self.ready)], folder / "log", env)

    def is_ready(self):
        return self.ready.exists()


def test_a_projects_settings_change_nothing(tmp_path, children, caller, user):
    usual_schema = caller(user).get("schema/").json()
    host = Host(tmp_path)
    children.callback(lambda: print(host.output()))
    children.callback(host.kill)
    said = json.loads(host.start().wait().ready.read_text())

    for server in ["asgi", "wsgi"]:
        anonymous, api, stranger = (
            children.enter_context(client(said[server], headers=headers))
            for headers in [
                {},
                *({"Authorization": f"Bearer {said[each]}"} for each in ["member", "stranger"]),
            ]
        )
        done = api.post("tasks/?wait=20", json=order()).json()
        url = f"tasks/{done['id']}/"
        assert done["result"] == {"served": "pie", "for": said["pk"]}
        assert api.get(url).json() == done
        assert anonymous.get(url, headers={"Cookie": f"sessionid={said['session']}"}).json() == done
        assert problem(stranger.get(url)) == (404, "not_found")
        assert problem(anonymous.get(url)) == (401, "not_authenticated")
        assert problem(anonymous.get("nowhere")) == (404, "not_found")
        assert problem(api.post("tasks/", json=order("dodo"))) == (400, "invalid", "input")
        assert problem(api.post("tasks/", json=order("fugu"))) == (500, "error")
        assert len(api.get("agents/", headers={"Accept": "text/html"}).json()["results"]) == 2
        assert api.get("schema/").json() == usual_schema

        url = f"tasks/{api.post('tasks/', json=order('slow')).json()['id']}/"
        with api.stream("GET", f"{url}events/") as response:
            arriving = frames(response)
            assert [next(arriving)["type"], next(arriving)["type"]] == ["started", "token"]
            api.post(f"{url}cancel/")
            assert [each["type"] for each in arriving] == ["cancelled"]

    assert anonymous.get(f"http://{said['wsgi']}/title/").json() == "The host"

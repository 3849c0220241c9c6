"""One site, in processes of its own, on each server and arrangement of databases."""

import json
import os
import re
import subprocess
import sys

import httpx2
import openai
import pytest
from websockets.sync.client import connect

from agentspaces_django.testing.processes import free_port
from tests.api.calling import frames
from tests.mcp.calling import PATH, VERSIONS, connected
from tests.platforms.servers import COMMANDS, Server
from tests.support import text_of, until
from tests.web.sockets import rest

pytestmark = pytest.mark.slow

ANSWER = "Two tides a day."
TIDES = {"agent": "clerk", "input": {"name": "tides"}}


class Site:
    def __init__(self, server, env, folder, children):
        env = {"DJANGO_SETTINGS_MODULE": "tests.platforms.project.settings", **env}
        python, port = [sys.executable, "-m"], free_port()
        made = subprocess.check_output([*python, "tests.platforms.project"], env=os.environ | env)
        said = json.loads(made)
        self.token, self.tables = said["token"], said["tables"]
        self.cookie = {"Cookie": f"sessionid={said['session']}"}
        worker = [*python, "celery", "-A", "workers", "worker", "--concurrency", "1", "--without-mingle"]
        Server(worker, folder / "worker.log", env).started_in(children)
        command = [*python, *COMMANDS[server].format(port=port).split()]
        self.web = Server(command, folder / "web.log", env, port).started_in(children).wait()
        options = {"base_url": f"http://{self.web.host}", "trust_env": False, "timeout": 40}
        self.browser = children.enter_context(httpx2.Client(headers=self.cookie, **options))
        bearer = {"Authorization": f"Bearer {self.token}"}
        self.api = children.enter_context(httpx2.Client(headers=bearer, **options))
        until(lambda: self.api.get("/agentspaces/api/agents/").json()["results"], 60)

    def finished(self, task):
        return self.api.get(f"/agentspaces/api/tasks/{task}/?wait=20").json()


@pytest.fixture
def site(tmp_path, children, configure, model, new_database):
    def site(server, **env):
        configure(MODEL_SERVER={"ENABLED": True, "MODELS": ["scripted"]})
        model.script = lambda _: ANSWER
        return Site(server, {"TEST_DATABASE": new_database(), **env}, tmp_path, children)

    return site


def answers_requests(site):
    done = site.api.post("/agentspaces/api/tasks/?wait=20", json=TIDES).json()
    assert done["result"] == ANSWER
    with openai.OpenAI(base_url=f"http://{site.web.host}/agentspaces/v1", api_key=site.token) as client:
        asked = {"model": "scripted", "messages": [{"role": "user", "content": "Tides?"}]}
        assert client.chat.completions.create(**asked).choices[0].message.content == ANSWER
        chunks = client.chat.completions.create(**asked, stream=True)
        assert "".join(each.delta.content or "" for chunk in chunks for each in chunk.choices) == ANSWER
    index = site.browser.get("/admin/agentspaces_django/").text
    pages = set(re.findall(r'href="(/admin/agentspaces_django/[^"]+)"', index))
    assert len(pages) > 5
    statuses = {each: site.browser.get(each, follow_redirects=True).status_code for each in pages}
    assert statuses == dict.fromkeys(pages, 200)


async def streams(site):
    task = site.api.post("/agentspaces/api/tasks/", json=TIDES).json()["id"]
    url = f"ws://{site.web.host}/agentspaces/ws/tasks/{task}/"
    with connect(url, additional_headers=site.cookie, proxy=None) as socket:
        sent, code = rest(socket)
    assert (text_of(sent), sent[-1]["type"], code) == (ANSWER, "result", 1000)
    with site.api.stream("GET", f"/agentspaces/api/tasks/{task}/events/") as response:
        assert text_of(frames(response)) == ANSWER
    for version in VERSIONS:
        async with connected(f"http://{site.web.host}{PATH}", version, site.token) as session:
            assert await session.names() == ["fleet_clerk"]
            assert ANSWER in (await session.call("fleet_clerk", {"name": "tides"})).content[0].text


def sends_only_on_commit(site):
    assert site.browser.get("/file/dropped/?fail").status_code == 500
    [dropped] = until(lambda: set(re.findall(r"Gave up on task (\S+)\.$", site.web.output(), re.M)))
    assert site.finished(site.browser.get("/file/kept/").text)["result"] == ANSWER
    assert site.finished(dropped)["error"]["code"] == "not_found"


@pytest.mark.parametrize("server", ["uvicorn", "daphne"])
async def test_an_asgi_server_serves_everything_with_atomic_requests(site, server):
    site = site(server, TEST_ATOMIC_REQUESTS="1")
    answers_requests(site)
    await streams(site)
    sends_only_on_commit(site)


def test_a_wsgi_server_serves_all_but_the_socket_and_mcp(site):
    site = site("gunicorn", TEST_ATOMIC_REQUESTS="1")
    answers_requests(site)
    sends_only_on_commit(site)
    assert site.browser.get("/wait/model/").text == site.browser.get("/wait/task/").text == ANSWER
    refused = site.api.post(PATH)
    assert refused.status_code == 501 and "needs ASGI" in refused.text


async def test_a_router_may_put_the_fleets_tables_in_a_second_database(site, new_database):
    site = site("uvicorn", TEST_SECOND_DATABASE=new_database(), TEST_ATOMIC_REQUESTS="1")
    ours = {alias: [each for each in names if "agentspaces" in each] for alias, names in site.tables.items()}
    assert ours["default"] == ["agentspaces_django_token"]
    assert "agentspaces_django_outboxentry" in ours["fleet"] and "auth_user" not in site.tables["fleet"]
    answers_requests(site)
    await streams(site)
    sends_only_on_commit(site)

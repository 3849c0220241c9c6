"""Agents, tasks and operators for the tests of the task pages."""

import re
import threading
from html import unescape

import pytest
import redis
from django.conf import settings
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, take
from agentspaces_django.admin.pages import url
from agentspaces_django.exceptions import Fail, Retry
from agentspaces_django.testing import Call
from tests.support import until

EVERYTHING = ("view_fleet", "read_payloads", "operate", "submit")


class Chore(BaseModel):
    text: str = ""


class Idle(BaseModel):
    """No agent takes it."""

    text: str = ""


class Plan(BaseModel):
    text: str


@pytest.fixture
def operator(staff):
    return staff(*EVERYTHING)


class Scene:
    def __init__(self):
        self.broken, self.gate, self.steps = True, threading.Event(), []

    def dead(self, count=1, text="fail"):
        return [self.ended(fleet.submit(Chore(text=text))) for _ in range(count)]

    def ended(self, task):
        until(lambda: task.status() not in ("queued", "running"))
        return task


@pytest.fixture
def scene(run, model, configure):
    """Runs `doer`, which does as a chore's text says, and `planner`, which needs two attempts."""
    configure(MEMORY={"ENABLED": True, "CONVERSATION_ID": "explicit"})
    scene = Scene()

    @agent
    class Doer:
        @take(attempts=1, concurrency=20, result_space=None)
        def do(self, chore: Chore) -> str:
            if chore.text == "hold":
                scene.gate.wait(30)
            if chore.text.startswith("fail"):
                fleet.step(lambda: scene.steps.append(1))
                current_take().emit_token("so far")
                if scene.broken:
                    raise ValueError(f"message-{chore.text[:100]}")
            return f"result-{chore.text}"

    def fetch():
        return "fetched"

    @agent
    class Planner:
        @take(result_space=None)
        def plan(self, plan: Plan) -> str:
            def look_up(page: str) -> str:
                """Reads a page."""
                return fleet.call(Chore(text=f"child-{page}"))

            held = current_take()
            fleet.step(fetch)
            held.emit({"note": f"progress-{plan.text}"})
            text = fleet.chat(plan.text, tools=[look_up], stream=True).text
            if held.attempt == 1:
                raise Retry(after=0) from KeyError(f"traceback-{plan.text}")
            if plan.text == "give up":
                raise Fail("no plan")
            return f"result-{text}"

    def script(request):
        asked = next(each["content"] for each in request["messages"] if each["role"] == "user")
        if request.get("tools") and request["messages"][-1]["role"] == "user":
            return Call("look_up", {"page": f"argument-{asked}"})
        return f"streamed-{asked}"

    model.script = script
    scene.worker = run(Doer, Planner)
    yield scene
    scene.gate.set()


def text_of(response):
    """What a reader sees of a page's content."""
    content = response.content.decode().partition('id="content"')[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", content)).split())


def listed(response):
    return re.findall(r'<tr data-key="([0-9a-f]{32})"', response.content.decode())


def following(response):
    found = re.search(r'href="(\?[^"]*)" rel="next"', response.content.decode())
    return found and unescape(found[1])


def act(client, action, *tasks, **fields):
    data = {"action": action, "id": [each.id for each in tasks], **fields}
    return client.post(url("task_action"), data, follow=True)


class Raw:
    """The test's group in Redis."""

    def __init__(self):
        self.redis = redis.Redis.from_url(settings.AGENTSPACES["REDIS_URL"])
        self.prefix = f"as:{{{settings.AGENTSPACES['GROUP']}}}:"

    def traces_of(self, task):
        """Every key that names the task, in itself or among its members."""
        found = []
        for name in self.redis.scan_iter(f"{self.prefix}*", 1000):
            read = {b"zset": lambda each: self.redis.zrange(each, 0, -1), b"set": self.redis.smembers}
            members = read.get(self.redis.type(name), lambda _: [])(name)
            if task.id.encode() in (name[-32:], *members):
                found.append(name.decode().removeprefix(self.prefix))
        return found


@pytest.fixture
def raw(configure):
    raw = Raw()
    with raw.redis:
        yield raw

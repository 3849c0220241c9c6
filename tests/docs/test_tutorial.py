"""Follows the tutorial in an empty directory, with its own commands, real processes and a browser."""

import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agentspaces_django.testing import Call, RedisServer
from agentspaces_django.testing.processes import Child, free_port
from tests.docs.pages import ROOT, page
from tests.site.conftest import browser  # noqa: F401

BRIEFING = "The moon pulls the sea into two tides a day."
FRENCH = "La lune fait deux marées par jour."


def script(request):
    last = request["messages"][-1]
    if last["role"] == "tool" or last["content"].startswith("Translate"):
        return FRENCH
    if "in French" in last["content"]:
        return Call("fleet_translator", {"text": BRIEFING, "language": "French"})
    return BRIEFING


class Server(Child):
    def __init__(self, command, log, is_ready):
        super().__init__(command, log)
        self._is_ready = is_ready

    def is_ready(self):
        return self._is_ready()


class Reader:
    def __init__(self, children):
        self.port = free_port()
        self._children = children
        self._worker = None

    def follow(self, block):
        if block.language == "sh":
            for command in block.code.splitlines():
                self._type(command)
        elif block.language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n([^$]*)", block.code, re.M):
                assert self._run(command) == shown
        else:
            name, adding = re.match(r"(?:#|<!--) ([\w/.]+)(, at the end)?", block.code).groups()
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            with Path(name).open("a" if adding else "w") as file:
                file.write(block.code)

    def _type(self, command):
        words = shlex.split(command, comments=True)
        if words[0] == "celery":
            if self._worker:
                self._worker.stop()
            wanted = re.findall(r"^@agent.*\nclass (\w+)", Path("briefs/agents.py").read_text(), re.M)
            self._worker = self._start(words, lambda: self._live() == sorted(map(str.lower, wanted)))
        elif words[0] == "uvicorn":
            self._start([*words, "--port", str(self.port)], self._listening)
        elif "createsuperuser" in words:
            self._run(
                f"DJANGO_SUPERUSER_PASSWORD=secret {command} --noinput --username reader --email a@a.example"
            )
        elif words[0] == "export":
            if words[1].startswith("DJANGO_"):  # The test has a Redis and a provider of its own.
                os.environ.update([words[1].split("=")])
        elif words[0] != "pip":
            self._run(command)

    def _run(self, command):
        done = subprocess.run(command, shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def _start(self, words, is_ready):
        server = Server(words, Path(f"{words[0]}.log"), is_ready)
        self._children.callback(lambda: print(server.output()))
        self._children.callback(server.kill)
        return server.start().wait()

    def _live(self):
        code = "from agentspaces_django import fleet; print(*[card.name for card in fleet.agents()])"
        return self._run(f"python manage.py shell -v 0 -c {shlex.quote(code)}").split()

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def reader(tmp_path, monkeypatch, model, children):
    redis = children.enter_context(RedisServer(tmp_path / "redis"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("REDIS_URL", redis.url)
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE")
    model.script = script
    yield Reader(children)
    children.close()


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_the_tutorial_works_as_it_is_written(reader, model, browser):  # noqa: F811
    tab = browser.new_page()

    def ask(topic, answer):
        tab.fill("[name=topic]", topic)
        tab.click("button")
        tab.locator("#answer", has_text=answer).wait_for()

    for block in page("docs/tutorial.md").blocks:
        reader.follow(block)
        if block.code.startswith("uvicorn"):
            tab.goto(f"http://127.0.0.1:{reader.port}/")
            tab.fill("[name=username]", "reader")
            tab.fill("[name=password]", "secret")
            tab.click("[type=submit]")
            ask("tides", BRIEFING)
    ask("tides, in French", FRENCH)

    # One call each from the shell, the page and the task that crashed, and three for the French.
    assert len(model.requests) == 6
    assert model.requests[-1]["messages"][-1]["role"] == "tool"

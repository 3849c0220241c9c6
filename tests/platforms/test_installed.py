"""What a newcomer does first, in a new virtualenv outside the checkout, with only the built wheel."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from websockets.sync.client import connect

from agentspaces_django.testing import RedisServer
from agentspaces_django.testing.processes import free_port
from fleetadmin.demo.script import TIDES
from tests.docs.pages import ROOT, page
from tests.platforms.servers import Server
from tests.support import text_of
from tests.web.sockets import rest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ANSWER = "The moon pulls the sea into two tides a day."

# The README's calls are written for a view.
AS_IN_A_VIEW = """
from types import SimpleNamespace
from django.contrib.auth.models import User
from agentspaces_django import fleet
from myapp.agents import Brief
request = SimpleNamespace(user=User.objects.create_user("reader"))
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=500)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The virtualenv's programs. The wheel is built from the sdist. TEST_INSTALL names something else."""
    folder, uv = tmp_path_factory.mktemp("installed"), [sys.executable, "-m", "uv", "--quiet"]
    if not (package := os.environ.get("TEST_INSTALL")):
        run(*uv, "build", "--python", sys.executable, "--out-dir", folder, ROOT)
        [package] = folder.glob("*.whl")
    run(*uv, "venv", "--python", sys.executable, folder / "venv")
    run(*uv, "pip", "install", "--python", folder / "venv", package)
    return folder / "venv" / "bin"


@pytest.fixture(autouse=True)
def elsewhere(installed, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PATH", str(installed), prepend=os.pathsep)
    ours = ("PYTHONPATH", "DJANGO_", "OPENAI_", "FLEETADMIN_", "REDIS_URL", "TEST_")
    for name in [each for each in os.environ if each.startswith(ours)]:
        monkeypatch.delenv(name)
    where = run("python", "-c", "import agentspaces_django; print(agentspaces_django.__file__)")
    assert Path(where.strip()).is_relative_to(installed.parent)


def test_the_demo_runs(monkeypatch, tmp_path):
    monkeypatch.setenv("FLEETADMIN_STATE", str(tmp_path / "state"))
    output = run("python", "-m", "fleetadmin", "demo")
    assert "took over" in output and f"> {TIDES['French']}\n" in output


def block(name, containing):
    return next(each.code for each in page(name).blocks if containing in each.code)


def test_a_new_project_follows_the_readme_to_a_streamed_answer(model, children, monkeypatch, tmp_path):
    model.script = lambda _: ANSWER
    monkeypatch.setenv("REDIS_URL", children.enter_context(RedisServer(tmp_path / "redis")).url)
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
    run("django-admin", "startproject", "mysite", ".")
    run("python", "manage.py", "startapp", "myapp")
    with Path("mysite/settings.py").open("a") as settings:
        settings.write('INSTALLED_APPS += ["myapp", "agentspaces_django"]\n')
    Path("myapp/agents.py").write_text(block("README.md", "# myapp/agents.py"))
    Path("mysite/asgi.py").write_text(block("docs/web.md", "# asgi.py"))

    for line in block("README.md", "manage.py migrate").splitlines():
        match words := shlex.split(line, comments=True):
            case ["export", *variables]:
                for each in variables:
                    monkeypatch.setenv(*each.split("="))
            case ["celery", *_]:
                Server(words, tmp_path / "worker.log").started_in(children)
            case _:
                run(*words)
    port = free_port()
    uvicorn = ["uvicorn", "mysite.asgi:application", "--port", str(port)]
    web = Server(uvicorn, tmp_path / "web.log", port=port).started_in(children).wait()

    calls = f"{AS_IN_A_VIEW}{block('README.md', 'fleet.submit(')}print(task.id)"
    task = run("python", "manage.py", "shell", "-v", "0", "-c", calls).strip()
    bearer = {"Authorization": f"Bearer {run('python', 'manage.py', 'fleet', 'token', 'reader').strip()}"}
    url = f"ws://{web.host}/agentspaces/ws/tasks/{task}/"
    with connect(url, additional_headers=bearer, proxy=None) as socket:
        frames, code = rest(socket)

    assert (text_of(frames), frames[-1]["type"], code) == (ANSWER, "result", 1000)
    [with_tools] = [each for each in model.requests if each.get("tools")]
    assert [each["function"]["name"] for each in with_tools["tools"]] == ["fleet_summarizer"]

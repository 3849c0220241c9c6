"""Runs pytest, as a user would, in the project beside this file."""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from agentspaces_django.testing import Say
from agentspaces_django.testing.replies import completion

pytest_plugins = ["pytester"]

HERE = Path(__file__).parent


class Proxy(BaseHTTPRequestHandler):
    """Answers in place of whichever provider is asked for, and forwards nothing."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.prompts.append(request["messages"][-1]["content"])
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion(Say("Live"), request)).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def proxy(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.prompts = []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        for spelling in (str.lower, str.upper):
            for scheme in ("http", "https", "all"):
                monkeypatch.setenv(spelling(f"{scheme}_proxy"), f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv(spelling("no_proxy"), "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def project(pytester, monkeypatch, proxy):
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE")
    shutil.copytree(HERE / "project", pytester.path, dirs_exist_ok=True)
    return pytester


def examples(page):
    return re.findall(r"```python\n(.*?)```", (HERE.parents[1] / "docs" / page).read_text(), re.S)


def test_a_users_tests_pass_quietly_and_leave_nothing_running(project, proxy):
    settings, *memory = examples("memory.md")
    body = "\n".join([settings, "settings.AGENTSPACES = AGENTSPACES", *memory]).replace("\n", "\n    ")
    project.makepyfile(
        test_testing_page="\n\n".join(examples("testing.md")),
        test_memory_page=f"""
from unittest.mock import Mock
from agentspaces_django import fleet
def test_examples(fleet_test, settings, admin_user):
    user = admin_user
    fleet_test.model.reply("Hello, Ada.", "Ada.")
    {body}
    assert len(fleet_test.model.requests[1]["messages"]) == 3
    assert PerTenant().resolve("c", Mock(tags=dict(tenant="t"))) == "t/c"
""",
    )
    result = project.runpytest_subprocess(
        "check_fleet.py", "test_memory_page.py", "test_testing_page.py", timeout=100
    )

    assert result.ret == 0 and result.parseoutcomes().keys() == {"passed"}
    assert (result.errlines, proxy.prompts) == ([], [])
    assert "passed" in result.outlines[-1]
    places = [each.info["cwd"] or "" for each in psutil.process_iter(["cwd"])]
    assert not [
        each for each in places if each.startswith(f"{project.path}/")
    ]  # Redis moves to its directory.


def test_only_a_marked_test_reaches_a_provider(project, proxy):
    result = project.runpytest_subprocess("check_guard.py", "-rfE", "-vv", "-W", "ignore", timeout=100)

    ended = re.findall(r"^(FAILED|ERROR) \S+::test_(fails|errs|passes)\w+ - (.*)", result.stdout.str(), re.M)
    assert sorted(each[:2] for each in ended) == [("ERROR", "errs")] * 2 + [("FAILED", "fails")] * 5
    assert sum("provider at provider.invalid" in each[2] for each in ended) == 6
    assert sum("never came" in each[2] for each in ended) == 1
    assert sorted(proxy.prompts) == ["marked", "marked, in a handler"]


def test_with_the_model_service_on_tests_work_unchanged_and_stay_guarded(project, proxy):
    result = project.runpytest_subprocess("check_service.py", "-rfE", "-vv", timeout=100)

    result.assert_outcomes(passed=3, failed=2, warnings=0)
    refused = re.findall(r"^FAILED \S+::test_fails.* provider at provider.invalid", result.stdout.str(), re.M)
    assert (len(refused), result.errlines, proxy.prompts) == (2, [], [])


def test_a_project_without_django_imports_next_to_nothing(pytester, monkeypatch):
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE")
    pytester.makepyfile("""
        import sys

        def test_imports():
            packages = ("agentspaces_django", "django", "openai", "redis")
            found = {name for name in sys.modules if name.partition(".")[0] in packages}
            assert found == {"agentspaces_django", "agentspaces_django.pytest_plugin"}
    """)
    pytester.runpytest_subprocess("-p", "no:django", timeout=100).assert_outcomes(passed=1)

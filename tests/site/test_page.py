"""The page in headless Chromium, against `serve`."""

import os
import re
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
from playwright.sync_api import expect

from agentspaces_django.testing import Say
from fleetadmin.demo.agents import MAX_QUESTION
from fleetadmin.demo.script import TIDES, reply
from tests.site.commands import SiteCommand, environment

# The limit leaves out fixtures, which may be installing Chromium.
pytestmark = pytest.mark.timeout(120, func_only=True)
expect.set_options(timeout=30_000)

# Acts in the page, as a round trip from the test could come after the answer's end.
DROP_THE_SOCKET_MID_ANSWER = """
window.sockets = [];
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    sockets.push(url);
    this.addEventListener("message", ({ data }) => {
      const frame = JSON.parse(data);
      if (sockets.length === 1 && frame.type === "token" && frame.agent.endsWith("orchestrator")) {
        const { onmessage, onclose } = this;
        this.onmessage = this.onclose = null;
        this.close();
        onmessage({ data });
        onclose({ code: 1006 });
      }
    });
  }
};
"""


@pytest.fixture(scope="module")
def site(browser, shared_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("serve")
    with SiteCommand(directory, "serve", "--port", "0", OPENAI_BASE_URL=shared_model.base_url) as serve:
        serve.url = serve.find(r"http://127\.0\.0\.1:\d+")[0]
        yield serve
        serve.process.terminate()
        assert serve.finish() == 0, serve.output()


@pytest.fixture(scope="module")
def session(browser, site):
    with browser.new_context(base_url=site.url) as context:
        page = context.new_page()
        page.goto("/")
        page.get_by_label("Username").fill(site.find(r"^Login +(\S+)")[1])
        page.get_by_label("Password").fill(site.find(r"^Password +(\S+)")[1])
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url("/")
        page.close()
        yield context


@pytest.fixture
def page(session, model):
    model.script = at_once
    errors = []
    with session.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.goto("/")
        yield page
    assert errors == []


def at_once(request):
    return replace(reply(request), delay=0, token_delay=0)


def ask(page, text):
    page.get_by_label("Request").fill(text)
    page.get_by_role("button", name="Ask").click()


def answer(page):
    expect(page.locator("#status")).to_have_text("done")
    return page.locator("#answer").text_content()


def test_calls_children_and_tokens_arrive_once_across_a_dropped_socket_and_a_reload(page):
    page.evaluate(f"() => {{ {DROP_THE_SOCKET_MID_ANSWER} }}")
    ask(page, "Brief me on tides, in French")

    assert answer(page) == TIDES["French"]
    assert re.search(r"after=\d+$", page.evaluate("sockets")[1])
    expect(page.locator(".call .name")).to_have_text(["fleet_summarizer", "fleet_translator"])
    expect(page.locator(".child .text")).to_have_text([TIDES["English"], TIDES["French"]])
    expect(page.locator("#steps .chip")).to_have_text(["done"] * 4)

    page.reload()
    assert answer(page) == TIDES["French"]


def test_a_killed_attempt_is_resumed_and_its_text_taken_back(page, site, model):
    def never_finish_the_answer(request):
        answering = sum(each["role"] == "tool" for each in request["messages"]) == 2
        return Say("wrong " * 2000, token_delay=0.05) if answering else at_once(request)

    model.script = never_finish_the_answer
    ask(page, "Brief me on tides, in French")
    pid = int(page.locator(".process").text_content().split()[-1])
    assert pid in [process.pid for process in site.started]
    page.locator("#answer:not(:empty)").wait_for()

    model.script = at_once
    os.kill(pid, signal.SIGKILL)

    assert answer(page) == TIDES["French"]
    expect(page.locator(".again")).to_contain_text("attempt 2")
    expect(page.locator(".replayed")).to_have_count(2)
    expect(page.locator(".again ~ .call .replayed")).to_have_text(["from the journal, not run again"] * 2)
    expect(page.locator(".child .text")).to_have_text([TIDES["English"], TIDES["French"]])
    assert len(model.requests) == 6 and model.requests[4] == model.requests[5]


def test_markup_stays_text(page):
    markup = "<img src=x onerror=alert(1)><b>潮🌊</b>"
    ask(page, markup)

    assert markup in answer(page)
    expect(page.locator(".child .text")).to_contain_text(markup)
    expect(page.locator(".arguments")).to_contain_text("<img src=x")
    assert page.locator("#run img, #run b").count() == 0


def test_a_submission_needs_the_csrf_token_and_a_bounded_text(page):
    token = {"X-CSRFToken": page.locator("#ask [name=csrfmiddlewaretoken]").input_value()}

    assert page.request.post("/ask/", form={"text": "tides"}).status == 403
    for body in [{"text": "x" * (MAX_QUESTION + 1)}, {"text": "\0"}, {"topic": "tides"}]:
        assert page.request.post("/ask/", form=body, headers=token).status == 400

    ask(page, " ")
    expect(page.get_by_role("alert")).to_contain_text("may not be blank")


def test_a_stranger_can_neither_see_ask_nor_watch(browser, site, page):
    ask(page, "tides")
    answer(page)
    socket = f"/agentspaces/ws/tasks/{page.url.partition('#')[2]}/"
    opens = """path => new Promise(resolve => Object.assign(
        new WebSocket(`ws://${location.host}${path}`),
        {onopen: () => resolve(true), onclose: () => resolve(false)},
    ))"""

    with browser.new_context(base_url=site.url) as context:
        stranger = context.new_page()
        stranger.goto("/")
        token = {"X-CSRFToken": stranger.locator("[name=csrfmiddlewaretoken]").input_value()}

        assert "/login/" in stranger.url
        assert stranger.request.post("/ask/", form={"text": "tides"}, headers=token).status == 403
        assert (page.evaluate(opens, socket), stranger.evaluate(opens, socket)) == (True, False)


def test_the_admin_and_its_static_files_are_served(page):
    page.get_by_role("link", name="Console").click()

    expect(page.get_by_role("heading", name="Agents", exact=True)).to_be_visible()
    assert page.request.get("/static/admin/css/base.css").ok


def test_everything_listens_on_loopback(site):
    processes = [psutil.Process(site.process.pid), *filter(psutil.Process.is_running, site.started)]
    alive = [process for process in processes if process.status() != psutil.STATUS_ZOMBIE]
    sockets = [each for process in alive for each in process.net_connections() if each.status == "LISTEN"]

    assert [each.laddr.ip for each in sockets] == ["127.0.0.1"] * 2  # The site and Redis.


def test_a_second_serve_on_the_same_state_is_refused(site):
    command = [sys.executable, "-m", "fleetadmin", "serve", "--port", "0"]
    second = subprocess.run(command, env=environment(site.state), capture_output=True, text=True)

    assert second.returncode == 1
    assert "Another `serve` is using" in second.stderr

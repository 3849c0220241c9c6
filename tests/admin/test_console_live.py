"""The console's socket, and live.js in Chromium."""

import json
import os
import re
import subprocess
import sys
import time

import pytest
from django.conf import settings
from django.utils.safestring import mark_safe
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from agentspaces_django import fleet
from agentspaces_django.admin import pages
from agentspaces_django.admin.console import consumer, fragment, live, panel, panels
from agentspaces_django.exceptions import TaskTimeout
from agentspaces_django.trust import tokens
from tests.project.agents import Number
from tests.web.conftest import host as shared_host
from tests.web.sockets import frame, rest

# The test project serves its static files from Django.
pytestmark = pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")

host = pytest.fixture(scope="module")(shared_host.__wrapped__)
expect.set_options(timeout=15_000)


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    """What the fragments `plain` and `private`, and the panel `demo`, draw."""
    shown = {"plain": "one", "demo": ""}
    monkeypatch.setattr(consumer, "INTERVAL", 0.03)
    monkeypatch.setattr(consumer, "ACCESS_INTERVAL", 0.1)
    before = dict(live.fragments)
    monkeypatch.setattr(panels, "panels", dict(panels.panels))
    fragment("plain")(lambda user, params: shown["plain"] + params.get("suffix", ""))
    fragment("private", "read_payloads")(lambda user, params: "a prompt")
    panel("demo", order=1)(lambda user: mark_safe(shown["demo"]))
    yield shown
    live.fragments.clear()
    live.fragments.update(before)


@pytest.fixture
def dial(host, children):
    def dial(client, **headers):
        if client:
            headers["Cookie"] = f"{settings.SESSION_COOKIE_NAME}={client.session_id}"
        url = f"ws://{host}/{pages.SOCKET_PATH}"
        return children.enter_context(connect(url, additional_headers=headers, proxy=None, close_timeout=1))

    return dial


@pytest.fixture
def watch(dial):
    def watch(client, *wanted, ticket=None):
        socket = dial(client)
        wanted = [each if isinstance(each, dict) else {"name": each} for each in wanted]
        socket.send(json.dumps({"ticket": ticket or pages.ticket(client.user), "watch": wanted}))
        return socket

    return watch


def test_only_a_staff_session_from_this_origin_connects(dial, staff, host):
    viewer = staff("view_fleet")
    for client, headers in [
        (None, {}),
        (staff("view_fleet", is_staff=False), {}),
        (staff("operate", "read_payloads", "submit"), {}),
        (None, {"Authorization": f"Bearer {tokens.issue(viewer.user)}"}),
        (viewer, {"Origin": "https://elsewhere.example"}),
    ]:
        with pytest.raises(InvalidStatus, match="403"):
            dial(client, **headers)
    dial(viewer, Origin=f"http://{host}")


def test_a_fragment_needs_its_permission_and_a_ticket_from_a_page(watch, staff):
    reader, viewer = staff("view_fleet", "read_payloads"), staff("view_fleet", "operate", "submit")
    assert frame(watch(reader, "private")) == {"0": "a prompt"}
    assert rest(watch(viewer, "plain", "private")) == ([], 4403)
    for ticket in ("forged", pages.ticket(reader.user)):
        assert rest(watch(viewer, "plain", ticket=ticket)) == ([], 4403)


def test_only_changes_are_sent(watch, staff, shown):
    socket = watch(
        staff("view_fleet", "read_payloads"), "private", {"name": "plain", "params": {"suffix": "!"}}
    )
    assert frame(socket) == {"0": "a prompt", "1": "one!"}
    assert frame(socket) == {}
    shown["plain"] = "two"
    assert next(filter(None, (frame(socket) for _ in range(200)))) == {"1": "two!"}


def test_what_a_client_may_ask_for_is_bounded(watch, dial, staff, monkeypatch):
    viewer = staff("view_fleet")
    for wanted in [
        [],
        ["unknown"],
        ["plain"] * (consumer.MOST_FRAGMENTS + 1),
        [{"name": "plain", "params": {"suffix": 1}}],
        [{"name": "plain", "params": {"suffix": "x" * consumer.LONGEST_REQUEST}}],
        [{"name": "plain", "params": dict.fromkeys(map(str, range(21)), "")}],
    ]:
        assert rest(watch(viewer, *wanted)) == ([], 4400)
    for message in ("{", "[" * 5000, b"\xff"):
        socket = dial(viewer)
        socket.send(message)
        assert rest(socket) == ([], 4400)
    monkeypatch.setattr(consumer, "REQUEST_TIMEOUT", 0.05)
    assert rest(dial(viewer)) == ([], 4400)


@pytest.mark.parametrize(
    "lose_access",
    [
        lambda client: client.logout(),
        lambda client: client.user.user_permissions.remove(
            client.user.user_permissions.get(codename="read_payloads")
        ),
        lambda client: type(client.user).objects.filter(pk=client.user.pk).update(is_staff=False),
    ],
    ids=["logout", "permission", "staff"],
)
@pytest.mark.timeout(20)
def test_the_socket_closes_when_access_ends(watch, staff, lose_access):
    reader = staff("view_fleet", "read_payloads")
    socket = watch(reader, "private")
    frame(socket)
    lose_access(reader)
    assert rest(socket)[1] == 4403


def test_routing_works_without_the_admin():
    code = """
import django
from django.conf import settings
apps = ["django.contrib.auth", "django.contrib.contenttypes", "agentspaces_django"]
settings.configure(INSTALLED_APPS=apps)
django.setup()
from agentspaces_django.routing import websocket_urlpatterns
print(*(each.pattern for each in websocket_urlpatterns))
"""
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["agentspaces/ws/tasks/<str:id>/"], done.stderr


def listing(version, *rows):
    boxes = "".join(f'\n<tr><td><input type="checkbox" name="task" value="{row}"></td></tr>' for row in rows)
    return f"""<p id="version">{version}</p><details><summary>More</summary>{version}</details>
    <input id="search"><div id="scrolled" style="height: 20px; overflow: auto"><table>{boxes}</table></div>"""


def test_an_update_keeps_what_the_user_has_done(visit, staff, host, shown):
    shown["demo"] = listing("first", "a", "b", "c")
    page = visit(staff("view_fleet"), host)
    page.check("[value=b]")
    page.click("summary")
    page.fill("#search", "half a wo")
    page.evaluate("scrolled.scrollTop = 15")
    shown["demo"] = listing("second", "new", "newer", "b", "c")
    expect(page.locator("#version")).to_have_text("second")
    assert page.evaluate("""[
        [...document.querySelectorAll('[name=task]')].map(box => box.value + (box.checked ? '*' : '')),
        document.querySelector('details').open, document.activeElement.value, scrolled.scrollTop > 0]
    """) == [["new", "newer", "b*", "c"], True, "half a wo", True]

    page.evaluate("getSelection().selectAllChildren(version)")
    shown["demo"] = listing("third", "c", "new")
    expect(page.locator("#fleet-live")).to_have_text("Held while text is selected")
    assert page.evaluate("getSelection().toString()") == "second"
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator("#version")).to_have_text("third")
    assert page.locator("[name=task]").evaluate_all("boxes => boxes.map(box => box.value)") == ["c", "new"]
    expect(page.locator("[name=task]:checked")).to_have_count(0)


def test_the_page_rests_while_hidden_reconnects_and_says_when_it_is_not_live(visit, staff, host, monkeypatch):
    viewer = staff("view_fleet")
    page = visit(viewer, host)
    badge = page.locator("#fleet-live")
    expect(badge).to_have_text("Live")
    hide = """value => {
        Object.defineProperty(document, 'hidden', {value, configurable: true});
        document.dispatchEvent(new Event('visibilitychange'));
    }"""
    page.evaluate(hide, True)
    expect(badge).to_have_text("Paused")
    with page.expect_websocket():
        page.evaluate(hide, False)
    expect(badge).to_have_text("Live")

    with monkeypatch.context() as patch:
        patch.setattr(consumer, "_draw", None)
        expect(badge).to_have_attribute("data-state", "off")
    expect(badge).to_have_text("Live")
    viewer.logout()
    expect(badge).to_have_text("Not live: reload to update")


def test_an_operator_watches_pauses_and_resumes_a_real_worker(visit, staff, web, celery):
    worker = celery(agents=["squarer"], wait=False)
    page = visit(staff("view_fleet", "operate"), web().host)
    worker.wait()
    fleet.gather(fleet.submit_many([Number(value=n) for n in range(3)]), timeout=20)
    expect(page.locator("#total-done")).to_have_text("3")

    page.get_by_label("Pause local/squarer").click()
    expect(page.locator("#panel-agents .chip")).to_have_text("paused")
    deadline = time.monotonic() + 2
    with pytest.raises(TaskTimeout):
        while True:
            late = time.monotonic() > deadline
            fleet.call(Number(value=1), timeout=1)
            assert not late, "It still took work 2 s after the pause"
    tasks = fleet.submit_many([Number(value=n) for n in range(20)])
    expect(page.locator("#panel-agents .waiting")).to_have_text(re.compile(r"^2[01]$"))

    page.locator("#panel-agents").get_by_label("Resume local/squarer").click()
    assert len(fleet.gather(tasks, timeout=20)) == 20
    expect(page.locator("#total-waiting")).to_have_text("0")

    page.get_by_label(f"Drain {worker.node}").click()
    expect(page.locator("#panel-workers .chip")).to_have_text("drained")
    page.get_by_label(f"Resume {worker.node}").click()
    expect(page.locator("#panel-agents .chip")).to_have_text("live")

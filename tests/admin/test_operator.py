"""An operator at work, in Chromium, against a real web server and a real worker."""

import re
import time

import pytest
from django.core.management import call_command
from playwright.sync_api import expect

from agentspaces_django import fleet
from agentspaces_django.exceptions import TaskFailed, TaskTimeout
from tests.project.agents import Fragile, Number

PERMISSIONS = ["view_fleet", "operate", "view_grant", "add_grant", "change_grant", "delete_grant"]


def test_removing_a_take_grant_stops_an_agent_and_restoring_it_drains_the_backlog(visit, staff, web, celery):
    call_command("fleet", "grant", "local", "space-write", "work")
    call_command("fleet", "grant", "local/squarer", "space-take", "work")
    call_command("fleet", "admit", "work", "allowlist")
    worker, operator, host = (
        celery(agents=["squarer"], processes=2, wait=False),
        staff(*PERMISSIONS),
        web().host,
    )
    console, page = visit(operator, host), visit(operator, host, "/admin/agentspaces_django/grant/")
    worker.wait()
    assert fleet.call(Number(value=3), timeout=20).value == 9

    page.get_by_role("link", name="local/squarer").click()
    page.get_by_role("link", name="Delete").click()
    page.get_by_role("button", name="Yes, I’m sure").click()
    page.get_by_text("was deleted successfully").wait_for()
    deadline = time.monotonic() + 2
    with pytest.raises(TaskTimeout, match="no current space-take grant"):
        while True:
            late = time.monotonic() > deadline
            fleet.call(Number(value=1), timeout=2)
            assert not late, "It still took work 2 s after its grant was removed"
    backlog = fleet.submit_many([Number(value=n) for n in range(50)])
    expect(console.locator("#panel-agents .chip")).to_have_text("not permitted")
    expect(console.locator("#total-waiting")).to_have_text("51")

    page.get_by_role("link", name=re.compile("add grant", re.IGNORECASE)).last.click()
    for field, value in {"subject": "local/squarer", "operation": "space-take", "scope": "work"}.items():
        page.locator(f"select[name={field}]").select_option(value)
    page.locator("[name=_save]").click()

    assert [each.value for each in fleet.gather(backlog, timeout=20)] == [n * n for n in range(50)]
    expect(console.locator("#total-waiting")).to_have_text("0")


def test_a_dead_letter_is_retried_from_the_console(visit, staff, web, celery, tmp_path):
    worker = celery(agents=["breaker"], wait=False)
    page = visit(staff(*PERMISSIONS), web().host)
    worker.wait()
    task = fleet.submit(Fragile(needs=str(tmp_path / "mended")))
    with pytest.raises(TaskFailed):
        task.result(20)

    page.get_by_role("link", name="Dead letters", exact=True).first.click()
    expect(page.get_by_text("It is not mended yet.")).to_be_visible()
    (tmp_path / "mended").touch()
    page.locator("tbody").get_by_text("Retry", exact=True).click()
    page.get_by_text("Retried: 1 task").wait_for()

    assert task.result(20) == 2

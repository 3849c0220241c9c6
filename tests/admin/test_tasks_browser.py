import pytest
from django.conf import settings
from playwright.sync_api import expect

from agentspaces_django.admin.pages import url
from tests.admin import task_scenes
from tests.site import conftest

operator, scene, browser = task_scenes.operator, task_scenes.scene, conftest.browser


@pytest.fixture(autouse=True)
def orm_beside_playwright(monkeypatch):
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")


def test_an_operator_watches_dead_letters_arrive_and_retries_the_ticked_ones(scene, operator, web, browser):
    site, ticked = f"http://{web().host}", scene.dead(2)
    with browser.new_context() as context:
        name = settings.SESSION_COOKIE_NAME
        context.add_cookies([{"name": name, "value": operator.cookies[name].value, "url": site}])
        page = context.new_page()
        page.goto(site + url("dead_letters"))
        page.get_by_label("Tick every row").check()
        [later], scene.broken = scene.dead(), False
        expect(page.get_by_text("3 dead letters")).to_be_visible(timeout=20_000)
        page.locator("button[value=retry]").click()
        page.get_by_role("button", name="Yes, retry").click()
        page.get_by_text("Retried: 2 tasks").wait_for()
        assert [each.result(20) for each in ticked] == ["result-fail"] * 2
        assert later.status() == "failed"

        page.goto(site + url("task", later.id))
        later.retry()
        expect(page.get_by_text('"result-fail"')).to_be_visible(timeout=20_000)

import asyncio
import threading

import pytest
from django.conf import settings
from django.contrib.auth.models import Permission
from django.test import Client

from tests.site.conftest import browser  # noqa: F401


@pytest.fixture
def staff(make_user):
    """A client in which a new staff user with these permissions is logged in. The user is its `.user`."""

    def staff(*permissions, is_staff=True, **options):
        client = Client(**options)
        client.user = make_user(is_staff=is_staff)
        rows = Permission.objects.filter(content_type__app_label="agentspaces_django")
        client.user.user_permissions.set([rows.get(codename=name) for name in permissions])
        client.force_login(client.user)
        client.session_id = client.cookies[settings.SESSION_COOKIE_NAME].value
        return client

    return staff


@pytest.fixture
def visit(browser, children, monkeypatch):  # noqa: F811
    """Opens a page in Chromium, in a client's session. A script error fails the test."""
    errors = []

    # Playwright leaves a loop running on the test's thread. Django must still refuse the ORM on real ones.
    def running_loop():
        if threading.current_thread() is threading.main_thread():
            raise RuntimeError
        return asyncio.get_running_loop()

    monkeypatch.setattr("django.utils.asyncio.get_running_loop", running_loop)

    def visit(client, host, path="/admin/agentspaces_django/fleet/", **options):
        context = browser.new_context(**options)
        children.callback(context.close)
        cookie = {"name": settings.SESSION_COOKIE_NAME, "value": client.session_id, "url": f"http://{host}"}
        context.add_cookies([cookie])
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://{host}{path}")
        return page

    yield visit
    assert errors == []

from contextlib import ExitStack

import pytest
from django.conf import settings
from django.test import Client, modify_settings

from agentspaces_django.trust import tokens
from tests.api.agents import kitchen
from tests.api.calling import allow, client, serving


@pytest.fixture(scope="package")
def hosts():
    with ExitStack() as stack:
        # A handler reads MIDDLEWARE only when it is made.
        with modify_settings(MIDDLEWARE={"prepend": "django.middleware.gzip.GZipMiddleware"}):
            found = {kind: stack.enter_context(serving(kind)) for kind in ("asgi", "wsgi")}
        yield found


@pytest.fixture
def host(request, hosts):
    return hosts[getattr(request, "param", "asgi")]


@pytest.fixture
def gate(run):
    """Runs the kitchen, with all but its inspector on the allowlist."""
    gate, agents = kitchen()
    allow("local/cook", "local/helper")
    run(*agents)
    yield gate
    gate.set()


@pytest.fixture
def caller(host):
    """A client with a user's token, or with their session and its CSRF token."""
    with ExitStack() as stack:

        def caller(user, by="token"):
            made = stack.enter_context(client(host))
            if user and by == "token":
                made.headers["Authorization"] = f"Bearer {tokens.issue(user)}"
            elif user:
                made.browser = Client()
                made.browser.force_login(user)
                session, csrf = made.browser.cookies[settings.SESSION_COOKIE_NAME].value, "c" * 32
                made.headers.update({"Cookie": f"sessionid={session}; csrftoken={csrf}", "X-CSRFToken": csrf})
            return made

        yield caller


@pytest.fixture
def api(gate, caller, user):
    return caller(user)

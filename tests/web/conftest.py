import threading
from contextlib import ExitStack

import pytest
import uvicorn
from django.conf import settings
from django.test import Client
from websockets.sync.client import connect

from agentspaces_django.testing.processes import free_port
from agentspaces_django.trust import tokens
from tests.project.asgi import application
from tests.support import until


@pytest.fixture(scope="package")
def host():
    """uvicorn on a thread, where it sees the settings that a test changes."""
    port = free_port()
    config = uvicorn.Config(application, port=port, log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    until(lambda: server.started)
    yield f"127.0.0.1:{port}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def bearer():
    return lambda user, **options: {"Authorization": f"Bearer {tokens.issue(user, **options)}"}


@pytest.fixture
def browser(user):
    """A client in which `user` is logged in, with the headers that it sends."""
    client = Client()
    client.force_login(user)
    name = settings.SESSION_COOKIE_NAME
    client.sent = {"Cookie": f"other=1; {name}={client.cookies[name].value}"}
    return client


@pytest.fixture
def watch(host, user, bearer):
    """Opens a task's socket, by default as `user`."""
    with ExitStack() as stack:

        def watch(task, query="", headers=None, host=host, **options):
            url = f"ws://{host}/agentspaces/ws/tasks/{getattr(task, 'id', task)}/?{query}"
            headers = bearer(user) if headers is None else headers
            socket = connect(url, additional_headers=headers, proxy=None, close_timeout=1, **options)
            return stack.enter_context(socket)

        yield watch

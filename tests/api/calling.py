import json
import threading
from contextlib import contextmanager

import httpx2
import uvicorn
from django.core.asgi import get_asgi_application
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application
from django.db.backends.signals import connection_created

from agentspaces_django import asgi
from agentspaces_django.group import prepare
from agentspaces_django.models import AllowlistEntry
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.testing.processes import free_port
from tests.support import until

API = "/agentspaces/api/"
SQUARE = {"agent": "squarer", "input": {"value": 3}}


class StaffToo:
    """Staff may watch every task, and cancel only their own."""

    def allows(self, user, task, action):
        return task.owner == str(user.pk) or (user.is_staff and action == "watch")


def allow(*names, surface="api", allowed=True):
    for name in names:
        AllowlistEntry.objects.create(surface=surface, name=name, allowed=allowed)


def order(dish="pie", **more):
    return {"agent": "cook", "input": {"dish": dish}, **more}


def problem(response):
    """The status, code and named fields of an error, which must have the one shape."""
    assert response.headers["Content-Type"] == "application/json"
    [(key, error)] = response.json().items()
    assert (key, set(error)) == ("error", {"code", "message", "fields"})
    assert "private detail" not in response.text
    return response.status_code, error["code"], *error["fields"]


def waiting(prefix):
    """How many in this process listen for the bells that start with `prefix`."""
    bells = dict(block(prepare(BLOCKING)).listener._bells)
    return sum(len(callbacks) for bell, callbacks in bells.items() if bell.startswith(prefix))


@contextmanager
def connections_made():
    """The database connections that open meanwhile, other than those of a worker in this process."""
    made = []

    def note(connection, **kwargs):
        if not threading.current_thread().name.startswith("agentspaces"):
            made.append(connection)

    connection_created.connect(note)
    yield made
    connection_created.disconnect(note)


def client(host, **options):
    return httpx2.Client(base_url=f"http://{host}{API}", trust_env=False, timeout=20, verify=False, **options)


def blocks(response):
    """Each block of an event stream, as a dict of its fields. A comment's field is ''."""
    block = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            block[name] = json.loads(value) if name == "data" else value
        else:
            yield block
            block = {}


def frames(response):
    return (block["data"] for block in blocks(response) if "data" in block)


@contextmanager
def serving(kind, port=None):
    """A real server on a thread, where it sees the settings that a test changes."""
    port = port or free_port()
    if kind == "asgi":
        application = asgi.application(get_asgi_application())
        config = uvicorn.Config(application, port=port, log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        until(lambda: server.started)
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join()
    else:
        with ThreadedWSGIServer(("127.0.0.1", port), WSGIRequestHandler) as server:
            server.set_app(get_wsgi_application())
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield f"127.0.0.1:{port}"
            finally:
                server.shutdown()

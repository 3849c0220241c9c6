import socket
import sys
import time

from agentspaces_django.testing.processes import Child, free_port


def until(condition, timeout=20):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {timeout} s"
        time.sleep(0.01)
    return value


def text_of(events, task=None):
    """The text that a watcher shows after these events, which may be frames."""
    text = ""
    for event in events:
        get = event.get if isinstance(event, dict) else lambda name, event=event: getattr(event, name)
        if task in (None, get("task")):
            if get("type") == "restarted":
                text = ""
            elif get("type") == "token":
                text += get("data")
    return text


class WebServer(Child):
    def __init__(self, log, env):
        self.port = free_port()
        self.host = f"127.0.0.1:{self.port}"
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "tests.project.asgi:application",
            "--port",
            str(self.port),
        ]
        super().__init__(command, log, env)

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

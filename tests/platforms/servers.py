import socket

from agentspaces_django.testing.processes import Child

_ASGI = "tests.project.asgi:application"
COMMANDS = {
    "uvicorn": f"uvicorn {_ASGI} --port {{port}}",
    "daphne": f"daphne --bind 127.0.0.1 --port {{port}} {_ASGI}",
    # It forks after loading the project.
    "gunicorn": "gunicorn tests.platforms.project.wsgi --bind 127.0.0.1:{port} --preload --threads 30",
}


class Server(Child):
    """It is ready when it listens on `port`."""

    def __init__(self, command, log, env=None, port=None):
        self.port, self.host = port, f"127.0.0.1:{port}"
        super().__init__(command, log, env)

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def started_in(self, stack):
        stack.callback(lambda: print(self.output()))
        stack.callback(self.kill)
        return self.start()

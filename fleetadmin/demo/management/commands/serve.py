import socket
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

import uvicorn
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError

from fleetadmin import state

from ...local import Interrupted, local_fleet

HOST = "127.0.0.1"
USUAL_PORT = 8000
USERNAME = "admin"


class Command(BaseCommand):
    help = "Runs the demo's agents and its web page on loopback, until Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--port",
            type=int,
            help=f"By default {USUAL_PORT}, or any free port if that is taken or this is 0.",
        )

    def handle(self, *args: Any, port: int | None, **options: Any) -> None:
        with _listen(port) as listener, suppress(Interrupted), local_fleet("serve", self._report):
            config = uvicorn.Config(
                "fleetadmin.asgi:application",
                lifespan="off",
                log_level="warning",
                timeout_graceful_shutdown=3,
            )
            config.load()
            self._report(f"Login    {USERNAME}\nPassword {_password()}")
            self._report(f"\nOpen http://{HOST}:{listener.getsockname()[1]}/ and stop with Ctrl-C.")
            uvicorn.Server(config).run([listener])
        self._report("Stopped the site, the workers and Redis.")

    def _report(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        raise CommandError(f"Cannot listen on {HOST}:{port}: {error}. Choose another --port.") from error


def _password() -> str:
    """What to log in with. The user is made on the first run, and a password changed since is left alone."""
    password = state.secret("password", 10)
    user = User.objects.filter(username=USERNAME).first()
    if user is None:
        User.objects.create_superuser(USERNAME, password=password)
    elif not user.check_password(password):
        return f"the one that you set (`manage.py changepassword {USERNAME}` sets another)"
    return password

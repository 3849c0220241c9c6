"""Starts Redis, a model and two Celery workers, calls one example's `main()`, and stops them."""

import os
import sys
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import Future, wait
from importlib import import_module

import django
from django.core.management import CommandError

from agentspaces_django.durations import seconds
from agentspaces_django.exceptions import FleetError

from . import NAMES

# Each runs every agent. Two replicas of an agent still react once, and cast one ballot.
WORKERS = {"worker-1": "", "worker-2": ""}
WATCH_INTERVAL = 0.2


def duration(text: str) -> float:
    return seconds(text, "--timeout")


def watch(example: Callable[[], object], timeout: float) -> None:
    """A reaction that fails has no caller to tell, so an example would wait for what never comes."""
    from agentspaces_django import status

    ended: Future[object] = Future()

    def work() -> None:
        try:
            ended.set_result(example())
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    deadline = time.monotonic() + timeout
    while not wait([ended], WATCH_INTERVAL).done:
        for dead in status.dead_letters():
            raise FleetError(f"{dead['agent']} gave up on a {dead['type']}: {dead['reason']}")
        if time.monotonic() > deadline:
            raise FleetError(f"The example did not end in {timeout:g} s. Allow more with --timeout.")
    ended.result()


def run(name: str, timeout: float) -> None:
    os.environ.update(DJANGO_SETTINGS_MODULE="examples.settings", EXAMPLE=name)
    django.setup()
    from fleetadmin.demo.local import Interrupted, local_fleet

    example, script = import_module(f"examples.{name}"), import_module(f"examples.scripts.{name}")
    try:
        with local_fleet(f"example-{name}", print, fresh=True, workers=WORKERS, script=script.reply):
            print(f"\n{example.__doc__}\n")
            watch(example.main, timeout)
    except Interrupted as stop:
        message = f"Stopped by {stop.signal.name}, with all that it had started."
        raise CommandError(message, returncode=128 + stop.signal) from None
    print("\nStopped the workers and Redis.")


def main() -> None:
    parser = ArgumentParser(prog="python -m examples", description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--timeout", type=duration, default="10m", help="How long it may take (10m).")
    given = parser.parse_args()
    try:
        run(given.name, given.timeout)
    except CommandError as error:
        print(error, file=sys.stderr)
        sys.exit(error.returncode)


if __name__ == "__main__":
    main()

"""Runs multi-step tasks on real Celery workers under faults, and exits with 1 if a guarantee was broken."""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random

import django
from django.core.management import call_command

from agentspaces_django.testing import RedisServer, ScriptedModel
from agentspaces_django.testing.redis_server import find_server

from . import provider
from .hosts import Host
from .proxy import Proxy

# Rewriting the file early keeps restarts short, and lets some of them interrupt a rewrite.
DURABLE = ("appendonly yes", "appendfsync always", "auto-aof-rewrite-min-size 16mb")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m chaos", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1, help="fixes the jobs and the faults, but not timing")
    parser.add_argument(
        "--tasks", type=int, default=10_000, help="half also start a child task, and every tenth a case"
    )
    parser.add_argument("--faults", type=int, default=200, help="spread evenly over the tasks")
    parser.add_argument("--rate", type=float, default=30, help="tasks submitted each second")
    parser.add_argument("--workers", type=int, default=4, help="each has two pool processes")
    parser.add_argument("--retention", type=float, default=60, help="seconds that results are kept")
    parser.add_argument("--no-journal", action="store_true", help="turn it off, to see the checks fail")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes, too")
    options = parser.parse_args()
    if options.tasks < 1 or options.faults < 0 or options.rate <= 0:
        parser.error("--tasks and --rate must be above 0, and --faults cannot be below it")
    if options.workers < 2 or options.retention < 15:
        parser.error("it takes 2 or more --workers, and a --retention of 15 or more to outlast a fault")
    return options


def _perform(options: argparse.Namespace, directory: Path, stack: ExitStack) -> tuple[str, bool]:
    redis = stack.enter_context(RedisServer(directory / "redis", *DURABLE))
    model = stack.enter_context(ScriptedModel(script=provider.answer))
    conf = {
        "REDIS_URL": redis.url,
        "SPACES": ["work", "results"],
        "MODEL": "chaos",
        "PROVIDERS": {"default": {"BASE_URL": model.base_url}},
        "JOURNAL": {"ENABLED": not options.no_journal},
        # Shorter than a task, so that a shutdown finishes some and gives others back.
        "WORKER": {"DRAIN_TIMEOUT": 0.5},
        "RETENTION": {
            "RESULTS": options.retention,
            "VOTES": options.retention,
            "TOKENS": options.retention / 4,
        },
        # An epoch settles by its expected count, however long a fault keeps its contributions apart.
        "AGGREGATES": {"QUIET": options.retention},
    }
    os.environ.update(
        DJANGO_SETTINGS_MODULE="chaos.project.settings",
        CHAOS_DIRECTORY=str(directory),
        CHAOS_AGENTSPACES=json.dumps(conf),
    )
    django.setup()
    call_command("migrate", verbosity=0)
    from agentspaces_django import group

    from .run import Run

    stack.callback(group.reset)
    hosts = []
    for number in range(options.workers):
        proxy = stack.enter_context(Proxy(redis.port, Random(f"{options.seed} proxy {number}")))
        hosts.append(host := Host(directory / f"worker-{number}.log", proxy, conf))
        stack.callback(host.worker.kill)
        host.worker.start()
    for host in hosts:
        host.worker.wait()
    return Run(options, hosts, redis).perform(directory)


def main() -> int:
    options, started, passed = _options(), time.monotonic(), False
    find_server(install=True)
    # The workers lead sessions of their own, and would outlive this process.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    directory = Path(tempfile.mkdtemp(prefix="agentspaces-chaos-"))
    try:
        with ExitStack() as stack:
            report, passed = _perform(options, directory, stack)
        print(f"{report}\n\nSeed {options.seed} {'passed' if passed else 'FAILED'}", end=" ")
        print(f"in {time.monotonic() - started:.0f} s.")
    finally:
        if passed and not options.keep:
            shutil.rmtree(directory)
        else:
            print(f"The trail and the logs are in {directory}", file=sys.stderr)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

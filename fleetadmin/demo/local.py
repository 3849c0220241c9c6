"""A whole fleet on this machine, for as long as a command runs."""

import fcntl
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from django.core.management import CommandError, call_command

from agentspaces_django import conf, group
from agentspaces_django.exceptions import FleetError
from agentspaces_django.testing import CeleryWorker, RedisServer, ScriptedModel
from agentspaces_django.testing.model import Script
from agentspaces_django.testing.redis_server import find_server

from .. import state
from .script import reply

# The agent that each worker runs. Either orchestrator can take over from the other.
WORKERS = {
    "orchestrator-1": "orchestrator",
    "orchestrator-2": "orchestrator",
    "summarizer": "summarizer",
    "translator": "translator",
}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STOP_TIMEOUT = 10.0

Report = Callable[[str], None]


class LocalFleet(NamedTuple):
    workers: dict[str, CeleryWorker]
    model: ScriptedModel | None  # None with a real provider.


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


@contextmanager
def local_fleet(
    name: str,
    report: Report,
    *,
    fresh: bool = False,
    workers: Mapping[str, str] = WORKERS,
    script: Script = reply,
) -> Iterator[LocalFleet]:
    """Starts Redis, a model and the workers, with their files under `name`, and stops them however it ends.

    `fresh` drops the logs and the tasks of earlier runs. A stop signal raises `Interrupted`.
    `workers` gives the agents of each worker, or "" for all. `script` answers when no provider is set.
    """
    directory = state.directory(name)
    with ExitStack() as stack:
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                stack.callback(signal.signal, number, signal.signal(number, _interrupt))
        stack.enter_context(_exclusive(name))
        if fresh:
            _forget_earlier_runs(directory, workers)
        try:
            _start_redis(stack, directory, report)
            model = _start_model(stack, script, report)
            _migrate()
            yield LocalFleet(_start_workers(stack, directory, workers, report), model)
        except FleetError as error:
            raise CommandError(f"{error}\nThe logs are in {directory}.") from error
        finally:
            _ignore_stop_signals()


def _interrupt(number: int, frame: object) -> None:
    _ignore_stop_signals()
    raise Interrupted(number)


def _ignore_stop_signals() -> None:
    # A second Ctrl-C must not cut the clean-up short: the terminal's signals never reach the children.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def _exclusive(name: str) -> Iterator[None]:
    """Two Redis servers would corrupt one append-only file."""
    with (state.directory() / f"{name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(
                f"Another `{name}` is using {state.directory()}. "
                "Stop it, or set FLEETADMIN_STATE to another directory."
            ) from None
        yield


def _forget_earlier_runs(directory: Path, workers: Iterable[str]) -> None:
    shutil.rmtree(directory / "redis", ignore_errors=True)
    for name in workers:
        (directory / f"{name}.log").unlink(missing_ok=True)


def _start_redis(stack: ExitStack, directory: Path, report: Report) -> None:
    find_server(install=True)
    redis = stack.enter_context(RedisServer(directory / "redis", "appendonly yes"))
    stack.callback(group.reset)  # Or this process would warn that it has lost Redis.
    os.environ["REDIS_URL"] = redis.url
    # These outrank Celery's settings, and would send the demo's workers to a real project's broker.
    for variable in [each for each in os.environ if each.startswith("CELERY_")]:
        del os.environ[variable]
    conf.reset()
    report(f"Redis    127.0.0.1:{redis.port}, private, with an append-only file")


def _start_model(stack: ExitStack, script: Script, report: Report) -> ScriptedModel | None:
    if os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL"):
        where = "OPENAI_BASE_URL" if os.environ.get("OPENAI_BASE_URL") else "OpenAI"
        report(f"Model    {conf.settings().model}, at {where}")
        return None
    model = stack.enter_context(ScriptedModel(script=script))
    os.environ.update(OPENAI_BASE_URL=model.base_url, OPENAI_MODEL="scripted")
    conf.reset()
    report("Model    scripted. For a real one, set OPENAI_API_KEY or OPENAI_BASE_URL.")
    return model


def _migrate() -> None:
    # `demo` and `serve` share the database, and may start together.
    with (state.directory() / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        call_command("migrate", verbosity=0)


def _start_workers(
    stack: ExitStack, directory: Path, agents: Mapping[str, str], report: Report
) -> dict[str, CeleryWorker]:
    workers = {
        name: CeleryWorker(
            directory / f"{name}.log", "--loglevel=INFO", name=name, env={"FLEETADMIN_AGENTS": agent}
        )
        for name, agent in agents.items()
    }
    for worker in workers.values():
        stack.callback(worker.kill)
        worker.start()
    for name, worker in workers.items():
        report(f"Worker   {name}, process {worker.wait().pids()[0]}")
    stack.callback(_shut_down, list(workers.values()))
    return workers


def _shut_down(workers: list[CeleryWorker]) -> None:
    """A cold shutdown: running tasks go back to Redis at once, and spend no attempt."""
    for worker in workers:
        worker.process.send_signal(signal.SIGQUIT)
    for worker in workers:
        with suppress(subprocess.TimeoutExpired):
            worker.process.wait(STOP_TIMEOUT)

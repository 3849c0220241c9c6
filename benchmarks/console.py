"""How fast the console answers under a large backlog. Run it with `python -m benchmarks.console`."""

import argparse
import statistics
import time
from typing import Any

from agentspaces_django.testing import CeleryWorker, ScriptedModel

from .setting import project


def _fill(waiting: int, ended: int, failed: int) -> tuple[str, str]:
    """Gives the ids of a task that has many steps, and of one that waits."""
    from agentspaces_django import fleet
    from agentspaces_django.models import Pause

    from .project.agents import AsyncJob, BlockingCalls, Doomed

    def jobs(count: int) -> list[AsyncJob]:
        return [AsyncJob(number=number, text="x" * 100) for number in range(count)]

    fleet.gather(fleet.submit_many(jobs(ended)), timeout=600)
    fleet.gather(fleet.submit_many([Doomed()] * failed), timeout=600, return_exceptions=True)
    stepped = fleet.submit(BlockingCalls(kind="chat", calls=100, text="x" * 1000, journal=True))
    stepped.result(600)
    Pause.objects.create()
    time.sleep(2)
    return stepped.id, fleet.submit_many(jobs(waiting))[-1].id


def _pages(stepped: str, waiting: str) -> dict[str, str]:
    from django.urls import reverse

    from agentspaces_django.admin.pages import url

    filters = ["state=waiting", "state=running", "state=ended", "state=cancelled", "agent=echo", "type=Other"]
    screens = ["peer", "spacerule", "grant", "allowlistentry", "token"]
    return {
        "Overview": url("changelist"),
        "Tasks": url("tasks"),
        **{f"Tasks, {each}": f"{url('tasks')}?{each}" for each in filters},
        "A task with 100 model calls": url("task", stepped),
        "A waiting task": url("task", waiting),
        "Dead letters": url("dead_letters"),
        "Conversations": url("conversations"),
        "Submit": f"{url('submit')}?agent=echo",
        "Access": url("may"),
        **{f"Admin, {each}": reverse(f"admin:agentspaces_django_{each}_changelist") for each in screens},
    }


def _time(client: Any, address: str) -> float:
    time.sleep(1.1)  # Requests within a second of each other share one reading.
    started = time.perf_counter()
    response = client.get(address)
    if response.status_code != 200 or b"errornote" in response.content:
        raise AssertionError(f"{address} answered {response.status_code}, or with an error")
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.console", description=__doc__)
    parser.add_argument("--waiting", type=int, default=100_000)
    parser.add_argument("--ended", type=int, default=10_000)
    parser.add_argument("--failed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with project() as (directory, _), ScriptedModel(script=lambda request: "Fine.") as model:
        from django.contrib.auth.models import User
        from django.test import Client

        client = Client()
        client.force_login(User.objects.create_superuser("operator"))
        with CeleryWorker(directory / "worker.log", env={"OPENAI_BASE_URL": model.base_url}):
            pages = _pages(*_fill(options.waiting, options.ended, options.failed))
            print("| Page | First, ms | Median, ms |\n|---|---:|---:|")
            for name, address in pages.items():
                times = [_time(client, address) for _ in range(options.runs)]
                print(f"| {name} | {times[0]:.0f} | {statistics.median(times):.0f} |")


if __name__ == "__main__":
    main()

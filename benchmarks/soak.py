"""Keeps up a steady, mixed load, and says whether the memory of the worker, the web and Redis is flat."""

import argparse
import asyncio
import itertools
import json
import os
import statistics
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import uvloop

from agentspaces_django.testing import CeleryWorker

from . import footprint, work
from .fleet import web
from .report import RESULTS, Report, Section, at_most, progress, table
from .setting import project

TEXT = "x" * 1000
SAMPLES = 120
# Flat is within this share of the earlier figure. A small figure is given _NOISE instead.
_FLAT = 0.03
_NOISE = {"MiB": 1, "keys": 200}

Load = Callable[[int], Awaitable[int]]  # Given a number, it runs and checks some tasks, and says how many.


def _expect(found: Any, *expected: object) -> int:
    if list(found[: len(expected)]) != list(expected):
        raise AssertionError(f"Expected {expected!r:.200}, and got {found!r:.200}")
    return 1


def _loads(browser: web.Browser, gate: str) -> list[Load]:
    from agentspaces_django import fleet

    from .fleet.agents import job

    async def batch(number: int) -> int:
        entries = [job("aecho" if n % 2 else "echo")(number=n, text=TEXT) for n in range(20)]
        results = await fleet.agather(await fleet.asubmit_many(entries), timeout=60)
        return sum(_expect(result, n, TEXT) for n, result in enumerate(results))

    async def agent(number: int) -> int:
        entry = job("aconverse" if number % 2 else "converse")(number=number, text="tides")
        return _expect(await fleet.acall(entry, timeout=60), number, work.answer(number, "tides"))

    async def large(number: int) -> int:
        return _expect(
            await fleet.acall(job("aecho")(number=number, text=TEXT * 100), 60), number, TEXT * 100
        )

    async def rest(number: int) -> int:
        return _expect(await browser.rest("aecho", number, TEXT), number, TEXT)

    async def sse(number: int) -> int:
        return _expect(await browser.sse("astream", 50, gate), 50, gate)

    async def socket(number: int) -> int:
        task = await fleet.asubmit(job("astream")(number=50, text=gate), owner=web.OWNER)
        return _expect(await browser.read(await browser.open(task.id)), "".join(work.tokens(50)))

    async def abandoned(number: int) -> int:
        """The watcher leaves, and the task is cancelled."""
        task = await fleet.asubmit(job("await")(number=number, text=TEXT), owner=web.OWNER)
        await (await browser.open(task.id)).close()
        await task.acancel()
        return _expect([await task.astatus() in ("cancelled", "done")], True)

    return [batch, agent, large, rest, sse, socket, abandoned]


async def _soak(
    browser: web.Browser, gate: str, sample: Callable[[], dict[str, float]], options: argparse.Namespace
) -> list[dict[str, float]]:
    began, tasks, samples = time.monotonic(), 0, []

    async def keep_up(load: Load) -> None:
        nonlocal tasks
        for number in itertools.count():
            # A late round is not made up for, as a burst would look like growth.
            ran, _ = await asyncio.gather(load(number), asyncio.sleep(1 / options.rate))
            tasks += ran

    async with browser, asyncio.TaskGroup() as group:
        running = [group.create_task(keep_up(load)) for load in _loads(browser, gate)]
        for number in range(1, SAMPLES + 1):
            await asyncio.sleep(began + 60 * options.minutes * number / SAMPLES - time.monotonic())
            samples.append(
                {"Seconds": time.monotonic() - began, "Tasks": tasks} | await asyncio.to_thread(sample)
            )
            if number % (SAMPLES // 10) == 0:
                progress(f"{tasks:,} tasks")
        for each in running:
            each.cancel()
    return samples


def _section(samples: list[dict[str, float]], minutes: float) -> Section:
    quarter, step, targets = SAMPLES // 4, SAMPLES // 10, []
    for name in list(samples[0])[2:]:
        values, unit = [each[name] for each in samples], name.rpartition(" ")[2]
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        targets.append(at_most(f"Growth of: {name}", late - early, max(early * _FLAT, _NOISE[unit])))
    text = table([*samples[0]], ([*each.values()] for each in samples[step - 1 :: step]))
    return Section(f"A soak of {minutes:g} minutes", text, targets, samples)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=10, help="rounds a second of each kind of load")
    parser.add_argument("--retention", type=float, default=10, help="seconds")
    parser.add_argument(
        "--json", type=Path, default=RESULTS / "soak.json", help="the Markdown is saved beside it"
    )
    options = parser.parse_args()
    kept = {"RESULTS": options.retention, "DEAD_LETTERS": options.retention, "TOKENS": options.retention / 2}
    os.environ["BENCH_SETTINGS"] = json.dumps({"RETENTION": kept})
    report = Report(options.json, vars(options))
    with project("benchmarks.fleet.settings") as (directory, redis), web.provider(directory) as provider:
        env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "bench"}
        headers = web.credentials()
        with CeleryWorker(directory / "worker.log", env=env) as worker, web.server(directory) as server:

            def sample() -> dict[str, float]:
                return {
                    "Worker, MiB": footprint.resident(worker),
                    "Web, MiB": footprint.resident(server),
                    "Redis, MiB": redis.client.info("memory")["used_memory"] / footprint.MIB,
                    "Redis, keys": redis.client.dbsize(),
                }

            samples = uvloop.run(_soak(web.Browser(server.url, headers), str(directory), sample, options))
    report.add("soak", _section(samples, options.minutes))
    report.finish()


if __name__ == "__main__":
    main()

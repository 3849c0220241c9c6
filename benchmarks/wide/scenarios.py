"""The scenarios. Import this after Django is set up."""

import asyncio
import os
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import uvloop

from agentspaces_django import fleet
from agentspaces_django.testing import CeleryWorker

from .. import footprint, upstream
from ..fleet import web
from ..fleet.agents import job
from ..report import Section, at_most, progress, table
from .agents import RARE
from .bench import Bench, Growth

TEXT = "x" * 100
PAYLOADS = {"100 B": 100, "10 KiB": 10 * 2**10, "1 MiB": 2**20, "10 MiB": 10 * 2**20}
ONE_IN = 10_000
IDLE_LIMIT = 1


def _echoes(text: str, number: int = 7) -> Callable[[Any], bool]:
    return lambda result: result[:2] == [number, text]


def _round_trip(bench: Bench, agent: str, text: str = TEXT) -> float:
    return bench.median_ms(partial(fleet.call, job(agent)(number=7, text=text), timeout=120), _echoes(text))


def _check(results: list[Any], expected: list[list[object]]) -> None:
    if [each[:2] for each in results] != expected:
        raise AssertionError(f"Wrong results: {results!r:.300}")


def payloads(bench: Bench) -> Section:
    sizes = {name: size for name, size in PAYLOADS.items() if size <= bench.options.bytes}
    growth, headers, (*_, before, last) = Growth([*sizes]), web.credentials(), sizes.values()
    with (
        bench.worker("aecho"),
        web.server(bench.directory) as server,
        asyncio.Runner(loop_factory=uvloop.new_event_loop) as loop,
    ):
        stack = AsyncExitStack()
        browser = loop.run(stack.enter_async_context(web.Browser(server.url, headers)))

        def awaited(call: Callable[..., Any], *arguments: object) -> Any:
            # Not `loop.run`, which formats its task, result and all, when it restores a signal's handler.
            return loop.get_loop().run_until_complete(call(*arguments))

        for size in sizes.values():
            text = secrets.token_hex(size // 2)
            entry = job("aecho")(number=7, text=text)
            for name, call in {
                "`call`": partial(fleet.call, entry, 120),
                "`acall`": partial(awaited, fleet.acall, entry, 120),
                "REST": partial(awaited, browser.rest, "aecho", 7, text),
                "SSE": partial(awaited, browser.sse, "aecho", 7, text),
                "WebSocket": partial(awaited, browser.websocket, "aecho", 7, text),
            }.items():
                growth.add(f"{name}, ms", bench.median_ms(call, _echoes(text)), last / before)
        loop.run(stack.aclose())
    return growth.section("A round trip, by the size of the input and the result")


def backlogs(bench: Bench) -> Section:
    sizes, kind = [1000, bench.options.backlog], job("aecho")
    growth = Growth([f"{size:,}" for size in sizes])
    for size in sizes:
        progress(f"A backlog of {size:,}")
        bench.empty()
        fleet.submit(job("echo")(number=0, text=TEXT))
        used, first, spent = bench.redis_bytes(), [], 0.0
        for start in range(0, size, 1000):
            entries = [kind(number=number, text=TEXT) for number in range(start, min(start + 1000, size))]
            started = time.perf_counter()
            tasks = fleet.submit_many(entries)
            spent += time.perf_counter() - started
            first = first or tasks
        growth.add("Filling it, µs a task", 1e6 * spent / size)
        growth.add("Redis, bytes a task", (bench.redis_bytes() - used) / size)
        growth.add("One more `submit`, ms", bench.median_ms(partial(fleet.submit, entries[0]), bool))
        growth.add("`status` of the last, ms", bench.median_ms(tasks[-1].status, "queued".__eq__))
        read = partial(fleet.space("work").read, kind)
        growth.add("`read`, ms", bench.median_ms(read, lambda entry: entry.number == 0))
        with bench.worker("echo"):
            growth.add("A round trip of another type, ms", _round_trip(bench, "echo"))
        with bench.worker("aecho"):
            first[-1].result(timeout=120)
        _check(results := fleet.gather(first, timeout=120), [[number, TEXT] for number in range(1000)])
        times = [result[2] for result in results]
        growth.add("Running the first 1,000, µs a task", 1000 * (max(times) - min(times)))
    return growth.section("Backlogs")


def _idle_share(bench: Bench, worker: CeleryWorker) -> float:
    """In percent of one core."""
    footprint.settle(worker)
    used, started = footprint.cpu_seconds(worker), time.perf_counter()
    time.sleep(bench.options.idle)
    return 100 * (footprint.cpu_seconds(worker) - used) / (time.perf_counter() - started)


def agents(bench: Bench) -> Section:
    sizes, idle = [1, bench.options.agents], []
    growth, more = Growth([f"{size:,}" for size in sizes]), sizes[1]
    for size in sizes:
        bench.empty()
        names, started = [f"crowd{number}" for number in range(size)], time.perf_counter()
        with bench.worker(*names, env={"BENCH_CROWD": str(size)}) as worker:
            growth.add("Starting the worker, s", time.perf_counter() - started, more)
            entries = [job(names[number % size])(number=number, text=TEXT) for number in range(2000)]
            expected = [[number, TEXT] for number in range(len(entries))]
            batch = bench.median_ms(
                lambda entries=entries: fleet.gather(fleet.submit_many(entries), timeout=120),
                lambda results, expected=expected: [each[:2] for each in results] == expected,
            )
            growth.add("2,000 tasks spread over them, µs a task", batch / 2)
            growth.add("A round trip, ms", _round_trip(bench, names[-1]))
            for title, call in {"agents()": fleet.agents, "tools()": fleet.tools().definitions}.items():
                listing = bench.median_ms(call, lambda found, size=size: len(found) == size)
                growth.add(f"`fleet.{title}`, ms", listing, more)
            growth.add("The worker's memory, MiB", footprint.memory(worker), more)
            idle.append(_idle_share(bench, worker))
    section = growth.section("Agents in one worker")
    section.targets += [
        at_most(f"An idle worker's share of a core, with {size:,}", share, IDLE_LIMIT, "%")
        for size, share in zip(sizes, idle, strict=True)
    ]
    return section


def filters(bench: Bench) -> Section:
    sizes, kind = [ONE_IN, ONE_IN * bench.options.matches], job("picky")
    growth, more, space = Growth([f"{size:,}" for size in sizes]), bench.options.matches, fleet.space("work")
    for size in sizes:
        bench.empty()
        rare = list(range(ONE_IN - 1, size, ONE_IN))
        tasks = fleet.submit_many(
            kind(number=n, text=TEXT if (n + 1) % ONE_IN else RARE) for n in range(size)
        )
        read = partial(space.read, kind, where=f"text = {RARE}")
        growth.add("`read` of the first match, ms", bench.median_ms(read, lambda e: e.number == ONE_IN - 1))
        started = time.perf_counter()
        found = space.read_all(kind, where=f"text = {RARE}")
        growth.add("`read_all`, ms", 1000 * (time.perf_counter() - started), more)
        _check([[each.number, each.text] for each in found], expected := [[n, RARE] for n in rare])
        with bench.worker("picky"):
            started = time.perf_counter()
            _check(fleet.gather([tasks[number] for number in rare], timeout=300), expected)
            growth.add("A new handler runs every match, ms", 1000 * (time.perf_counter() - started), more)
            growth.add("Then a round trip that matches, ms", _round_trip(bench, "picky", RARE))
    return growth.section(f"A filter that matches 1 entry in {ONE_IN:,}")


def conversations(bench: Bench) -> Section:
    sizes = [10, bench.options.turns]
    growth, more = Growth([f"{size:,} turns" for size in sizes]), sizes[1] / sizes[0]
    for _ in range(3):
        fleet.chat(TEXT, conversation="warm-up")
    for size in sizes:
        name, used, durations = f"of {size}", bench.redis_bytes(), []
        for turn in range(size):
            started = time.perf_counter()
            reply = fleet.chat(f"{turn} {TEXT}", conversation=name)
            durations.append(time.perf_counter() - started)
            # The window holds ten turns, and the reply's messages add this one.
            if reply.text != upstream.TEXT or len(reply.messages) != 2 * min(turn, 10) + 2:
                raise AssertionError(f"Turn {turn} was shown {len(reply.messages)} messages.")
        growth.add("The last turns, ms each", 1000 * statistics.median(durations[-5:]))
        growth.add("Redis, KiB", (bench.redis_bytes() - used) / 1024, more)
        conversation = fleet.conversation(name)
        whole = bench.median_ms(conversation.messages, lambda found, size=size: len(found) == 2 * size)
        growth.add("`messages()`, ms", whole, more)
        started = time.perf_counter()
        conversation.erase()
        growth.add("`erase()`, ms", 1000 * (time.perf_counter() - started), more)
    return growth.section("Conversations")


_WITH = """
from benchmarks.project.settings import *
INSTALLED_APPS = [each for each in INSTALLED_APPS if not each.startswith({left_out!r})]
ROOT_URLCONF = "{name}_urls"
"""
_URLS = """
from django.contrib import admin
from django.urls import include, path
urlpatterns = [path("admin/", admin.site.urls), {mounted}]
"""


def startup(bench: Bench) -> Section:
    projects = {
        "bare": (("benchmarks", "agentspaces"), ""),
        "installed": ("benchmarks", ""),
        "mounted": ("benchmarks", 'path("agentspaces/", include("agentspaces_django.urls"))'),
    }
    for name, (left_out, mounted) in projects.items():
        (bench.directory / f"{name}.py").write_text(_WITH.format(left_out=left_out, name=name))
        (bench.directory / f"{name}_urls.py").write_text(_URLS.format(mounted=mounted))
    path = os.pathsep.join([str(bench.directory), os.getcwd()])

    def run(command: str, project: str) -> float:
        env, started = (
            os.environ | {"DJANGO_SETTINGS_MODULE": project, "PYTHONPATH": path},
            time.perf_counter(),
        )
        subprocess.run(
            [sys.executable, "-m", "django", command], env=env, check=True, stdout=subprocess.DEVNULL
        )
        return 1000 * (time.perf_counter() - started)

    rows = []
    for title, command, project in [
        ("A command that runs no checks", "diffsettings", "installed"),
        ("`check`", "check", "installed"),
        ("`check`, with the app's URLs mounted", "check", "mounted"),
    ]:
        pairs = [(run(command, "bare"), run(command, project)) for _ in range(bench.options.starts + 1)][1:]
        added = statistics.median(ours - bare for bare, ours in pairs)
        rows.append([title, *map(statistics.median, zip(*pairs, strict=True)), added])
    text = table(["", "Without the app, ms", "With it, ms", "Added, ms"], rows)
    targets = [at_most(f"Added to: {row[0]}", row[-1], 100, " ms") for row in rows]
    return Section("Starting `manage.py`", text, targets, {"rows": rows})

"""What the scenarios share: a fleet that each finds empty, a clock, and Redis's log of slow calls."""

import json
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import agentspaces_django.space
from agentspaces_django import group
from agentspaces_django.space.scripts import script
from agentspaces_django.testing import CeleryWorker, RedisServer

from ..report import Section, at_most, table

LUA_LIMIT_MS = 10
# Timings wander, so cost counts as outgrowing the work only past this factor.
SLACK = 1.5
_LOGGED_FROM_MS = 0.2


class Growth:
    """Figures at several sizes. Each says how much more work the last size is than the one before it."""

    def __init__(self, sizes: Sequence[str]) -> None:
        self._sizes = sizes
        self.figures: dict[str, list[float]] = {}
        self._work: dict[str, float] = {}

    def add(self, title: str, value: float, work: float = 1) -> None:
        self.figures.setdefault(title, []).append(value)
        self._work[title] = work

    def section(self, title: str) -> Section:
        rows, targets = [], []
        for name, values in self.figures.items():
            grown, work = values[-1] / max(values[-2], 1e-9), self._work[name]
            rows.append([name, *values])
            targets.append(at_most(f"Growth of: {name}", grown, work * SLACK, "x"))
        text = table(["", *self._sizes], rows)
        return Section(title, text, targets, {"sizes": self._sizes, "figures": self.figures})


class Bench:
    def __init__(self, directory: Path, redis: RedisServer, options: Namespace) -> None:
        self.directory, self.redis, self.options = directory, redis, options
        scripts = Path(agentspaces_django.space.__file__).with_name("lua").glob("*.lua")
        self._scripts = {script(path.stem).sha.encode(): path.stem for path in scripts}
        redis.client.config_set("slowlog-log-slower-than", int(_LOGGED_FROM_MS * 1000))
        redis.client.config_set("slowlog-max-len", 1_000_000)

    def empty(self) -> None:
        group.reset()
        self.redis.client.flushall(asynchronous=True)
        while self.redis.client.info("memory")["lazyfree_pending_objects"]:
            time.sleep(0.05)

    def redis_bytes(self) -> int:
        """Without the slow log, or clients' buffers."""
        self._read_slow_log()
        memory = self.redis.client.info("memory")
        return memory["used_memory"] - memory["mem_clients_normal"]

    @contextmanager
    def worker(self, *agents: str, env: Mapping[str, str] | None = None) -> Iterator[CeleryWorker]:
        settings = {"BENCH_SETTINGS": json.dumps({"AGENTS": agents} if agents else {})}
        with CeleryWorker(self.directory / "worker.log", env={**settings, **(env or {})}) as worker:
            yield worker

    def median_ms(self, call: Callable[[], Any], correct: Callable[[Any], object]) -> float:
        """Of as many calls as there is time for, and at least three, after a warm-up. Each is checked."""
        durations, deadline = [], time.perf_counter() + self.options.seconds
        while len(durations) < 4 or (time.perf_counter() < deadline and len(durations) <= 200):
            started = time.perf_counter()
            result = call()
            durations.append(time.perf_counter() - started)
            if not correct(result):
                raise AssertionError(f"A wrong result: {result!r:.300}")
        return 1000 * statistics.median(durations[1:])

    def _read_slow_log(self) -> None:
        entries = self.redis.client.pipeline().slowlog_get(-1).slowlog_reset().execute()[0]
        for entry in entries:
            command, _, rest = entry["command"].partition(b" ")
            if command in (b"EVALSHA", b"EVAL"):
                name = self._scripts.get(rest[:40], "a script's first run")
                self._slow.setdefault(name, []).append(entry["duration"] / 1000)

    def run(self, scenario: Callable[["Bench"], Section]) -> Section:
        """Runs it on an empty Redis, and adds its longest Lua calls."""
        self.empty()
        self.redis.client.slowlog_reset()
        self._slow: dict[str, list[float]] = {}
        section = scenario(self)
        self._read_slow_log()
        longest = sorted(self._slow.items(), key=lambda item: -max(item[1]))[:4]
        rows = [
            [name, max(times), sum(t > LUA_LIMIT_MS for t in times), len(times)] for name, times in longest
        ]
        if rows:
            head = [
                "Lua script",
                "Longest, ms",
                f"Calls over {LUA_LIMIT_MS} ms",
                f"Over {_LOGGED_FROM_MS} ms",
            ]
            section.text += f"\n\n{table(head, rows)}"
            section.targets.append(at_most("Longest Lua call", rows[0][1], LUA_LIMIT_MS, " ms"))
        section.raw = {**section.raw, "lua": rows}
        return section

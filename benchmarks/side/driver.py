"""The caller, as a process of its own in a system's interpreter. It checks every result.

Each line that it reads names a method of `Driver` with its arguments, and each that it writes is the answer.
"""

import bisect
import json
import os
import statistics
import sys
import time
from collections.abc import Coroutine, Sequence
from importlib import import_module
from typing import Any

import uvloop

from benchmarks import work
from benchmarks.systems import BaseClient

_WARM_UP = 20


def check(kind: str, results: Sequence[Any], count: int, text: str) -> None:
    for number, result in zip(range(count), results, strict=True):
        if result[:2] != [number, work.answer(number, text) if "converse" in kind else text]:
            raise AssertionError(f"Task {number} got the result {result!r:.300}")


class Driver:
    def __init__(self, client: BaseClient) -> None:
        self._client = client
        self._handles: list[Any] = []

    async def open(self) -> None:
        await self._client.open()

    async def send(self, kind: str, count: int, text: str) -> None:
        self._handles = await self._client.submit_many(kind, range(count), text)

    async def collect(self, kind: str, text: str) -> list[float]:
        """Gives the time at which each task that was sent ended, in order of time."""
        results = await self._client.results(self._handles)
        check(kind, results, len(self._handles), text)
        return sorted(result[2] for result in results)

    async def fill(self, kind: str, count: int, text: str) -> dict[str, float]:
        """Makes a backlog while no worker runs."""
        await self.send(kind, _WARM_UP, text)
        singly, many = range(_WARM_UP, count // 3), range(count // 3, count)
        started = time.perf_counter()
        self._handles += [await self._client.submit(kind, number, text) for number in singly]
        between = time.perf_counter()
        self._handles += await self._client.submit_many(kind, many, text)
        ended = time.perf_counter()
        return {"submit": len(singly) / (between - started), "submit_many": len(many) / (ended - between)}

    async def drain(self, kind: str, text: str) -> dict[str, float]:
        await self._client.results(self._handles[-1:])  # Reading the rest now would compete with the worker.
        stored = time.time()
        times = await self.collect(kind, text)
        return {"drain": len(times) / (max(stored, times[-1]) - times[0])}

    async def calls(self, kind: str, count: int, seconds: float, text: str) -> dict[str, float]:
        check(
            kind, [await self._client.call(kind, number, text) for number in range(_WARM_UP)], _WARM_UP, text
        )
        durations, results, deadline = [], [], time.perf_counter() + seconds
        while len(results) < count and (started := time.perf_counter()) < deadline:
            results.append(await self._client.call(kind, len(results), text))
            durations.append((time.perf_counter() - started) * 1000)
        check(kind, results, len(durations), text)
        percentiles = statistics.quantiles(durations, n=100, method="inclusive")
        return {"p50": percentiles[49], "p99": percentiles[98], "calls": len(durations)}

    async def batch(self, kind: str, count: int, text: str) -> dict[str, float]:
        """Times tasks from the first submit until the caller has every result."""
        started = time.perf_counter()
        await self.send(kind, count, text)
        times = await self.collect(kind, text)
        wall = time.perf_counter() - started
        together = max(bisect.bisect(times, each + work.WAIT) - index for index, each in enumerate(times))
        return {"wall": wall, "together": together}

    async def watched(self, kind: str, count: int, tokens: int, gate: str, owner: int) -> list[str]:
        return [await self._client.submit_watched(kind, tokens, gate, owner) for _ in range(count)]


def _block(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("A client that suspends must set `awaits`.")


def main(system: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print.
    client = import_module(f"benchmarks.systems.{system}").Client()
    driver, run = Driver(client), uvloop.new_event_loop().run_until_complete if client.awaits else _block
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(run(getattr(driver, name)(*arguments))), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

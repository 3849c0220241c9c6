"""What is measured. Every result is checked against its task."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

from .systems import System

Figures = dict[str, float]


def _check(results: Sequence[Any], text: str) -> None:
    for number, result in enumerate(results):
        if result[:2] != [number, text]:
            raise AssertionError(f"Task {number} got the result {result!r:.100}")


def measure(system: System, tasks: int, calls: int, text: str) -> Figures:
    """Fills a backlog with no worker running, drains it, and then makes calls one at a time."""
    singly = tasks // 4
    started = time.perf_counter()
    handles = [system.submit(number, text) for number in range(singly)]
    between = time.perf_counter()
    handles += system.submit_many(range(singly, tasks), text)
    figures = {
        "Submit, /s": singly / (between - started),
        "Submit many, /s": (tasks - singly) / (time.perf_counter() - between),
    }
    with system.worker():
        system.results(handles[-1:])  # Reading the rest now would compete with the worker.
        results = system.results(handles)
        _check(results, text)
        times = [result[2] for result in results]
        figures["Drain, /s"] = (tasks - 1) / (max(times) - min(times))

        durations, results = [], []
        for number in range(calls):
            started = time.perf_counter()
            results.append(system.call(number, text))
            durations.append((time.perf_counter() - started) * 1000)
        _check(results, text)
    percentiles = statistics.quantiles(durations[calls // 10 :], n=100)
    return figures | {"Round trip p50, ms": percentiles[49], "Round trip p99, ms": percentiles[98]}

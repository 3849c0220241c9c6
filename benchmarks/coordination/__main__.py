"""Times each kind of coordination on real workers. Run it with `python -m benchmarks.coordination`."""

import argparse
import statistics
import time
from collections.abc import Callable

from agentspaces_django.testing import CeleryWorker

from ..setting import project


def _median_ms(work: Callable[[int], object], expected: Callable[[int], object], times: int) -> float:
    durations = []
    for number in range(times):
        started = time.perf_counter()
        result = work(number)
        durations.append(1000 * (time.perf_counter() - started))
        if result != expected(number):
            raise AssertionError(f"Call {number} gave {result!r}")
    return statistics.median(durations[times // 10 :])


def _figures(options: argparse.Namespace) -> dict[str, float]:
    from agentspaces_django import fleet

    from .agents import BlockingElement, Done, Element, Left, Lot, Ping, Plain, Right

    work, times = fleet.space("work"), options.calls

    def written(*entries: object) -> str:
        for entry in entries:
            work.write(entry)
        held = work.take(Done, timeout=600)
        held.complete()
        return held.entry.key

    def joined(prefix: str) -> float:
        pair = lambda number: written(Left(key=f"{prefix}{number}"), Right(key=f"{prefix}{number}"))  # noqa: E731
        return _median_ms(pair, lambda number: f"{prefix}{number}", times)

    def decided(number: int) -> object:
        fleet.votes.propose(str(number), "Shall we?", quorum=3)
        return fleet.votes.decision(str(number), timeout=60).tally["approve"]

    def folded(cls: type, keys: range) -> float:
        elements = [cls(key=keys[each % len(keys)], amount=1) for each in range(options.elements)]
        started = time.perf_counter()
        totals = fleet.gather(fleet.submit_many(elements)[-len(keys) :], timeout=600)
        if sum(each.amount for each in totals) != len(elements):
            raise AssertionError(f"The totals are {totals}")
        return len(elements) / (time.perf_counter() - started)

    plain = _median_ms(lambda number: fleet.call(Plain(number=number), timeout=60), int, times)
    auction = _median_ms(lambda number: fleet.call(Lot(number=number), timeout=60), lambda _: 1, times)
    figures = {
        "A plain call, ms": plain,
        "What an auction among 3 bidders adds, ms": auction - plain,
        "A write, a reaction, and a take of its result, ms": _median_ms(
            lambda n: written(Ping(key=str(n))), str, times
        ),
        "A vote of 3 judges, to its decision, ms": _median_ms(decided, lambda _: 3, times),
        "One key of an `async def` reducer, elements/s": folded(Element, range(1)),
        "One key of a `def` reducer, elements/s": folded(BlockingElement, range(1)),
        "100 keys of an `async def` reducer, elements/s": folded(Element, range(1, 101)),
        "A join of 2 parts, with no other open, ms": joined("first"),
    }
    started = time.perf_counter()
    fleet.submit_many([Left(key=str(each)) for each in range(options.joins)], space="work")
    written(Right(key=str(options.joins - 1)))
    figures["Opening joins, /s"] = options.joins / (time.perf_counter() - started)
    return figures | {f"A join of 2 parts, with {options.joins:,} open, ms": joined("last")}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coordination", description=__doc__)
    parser.add_argument("--calls", type=int, default=300, help="of each kind that is timed one at a time")
    parser.add_argument("--elements", type=int, default=10_000)
    parser.add_argument("--joins", type=int, default=100_000, help="that are left open")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    with (
        project("benchmarks.coordination.settings") as (directory, _),
        CeleryWorker(directory / "worker.log", processes=options.processes),
    ):
        figures = _figures(options)
    print("| | |\n|---|---:|")
    for name, value in figures.items():
        print(f"| {name} | {value:,.0f} |" if value >= 100 else f"| {name} | {value:.2f} |")


if __name__ == "__main__":
    main()

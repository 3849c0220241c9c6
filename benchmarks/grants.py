"""What checking grants costs. Run it with `python -m benchmarks.grants`."""

import argparse
import gc
import statistics
import time
from collections import defaultdict

from agentspaces_django.testing import CeleryWorker

from .setting import project


def _restrict(others: int) -> None:
    from agentspaces_django.models import Admission, Grant, Operation, Peer, SpaceRule

    peer = Peer.objects.get()
    SpaceRule.objects.create(name="work", admission=Admission.ALLOWLIST)
    Grant.objects.bulk_create(
        Grant(peer=peer, agent=agent, operation=operation, scope="work")
        for agent in [*(f"other{number}" for number in range(others // 2)), ""]
        for operation in (Operation.WRITE, Operation.TAKE)
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.grants", description=__doc__)
    parser.add_argument("--tasks", type=int, default=2000, help="in each batch")
    parser.add_argument("--calls", type=int, default=200, help="round trips in each turn")
    parser.add_argument("--grants", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=150)
    options = parser.parse_args()
    times: dict[tuple[str, bool], list[float]] = defaultdict(list)
    with project() as (directory, _):
        from agentspaces_django import fleet

        from .project.agents import AsyncJob, Checks
        from .project.checks import set_checks

        _restrict(options.grants)
        jobs = [AsyncJob(number=number, text="x" * 100) for number in range(options.tasks)]
        with CeleryWorker(directory / "worker.log"):
            for run in range(options.runs):
                for checked in (run % 2 == 0, run % 2 == 1):
                    set_checks(checked)
                    fleet.call(Checks(on=checked), timeout=60)
                    gc.collect()  # Or a full collection would land in every other batch.
                    started = time.perf_counter()
                    fleet.gather(fleet.submit_many(jobs), timeout=600)
                    between = time.perf_counter()
                    for job in jobs[: options.calls]:
                        fleet.call(job, timeout=60)
                    times["In a batch", checked].append((between - started) / options.tasks)
                    times["One at a time", checked].append((time.perf_counter() - between) / options.calls)
    print("| Submit, run and read | No checks, µs | Checked, µs | Cost |\n|---|---:|---:|---:|")
    for name in dict.fromkeys(name for name, _ in times):
        without, checked_times = times[name, False], times[name, True]
        costs = [b / a for a, b in zip(without, checked_times, strict=True)]
        cost, error = statistics.geometric_mean(costs) - 1, statistics.stdev(costs) / len(costs) ** 0.5
        medians = (f"{1e6 * statistics.median(each):,.0f}" for each in (without, checked_times))
        print(f"| {name} | {' | '.join(medians)} | {cost:.1%} ± {error:.1%} |")


if __name__ == "__main__":
    main()

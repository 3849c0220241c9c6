"""What a process and its children use."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from agentspaces_django.testing.processes import Child

MIB = 2**20


def _total(child: Child, measure: Callable[[psutil.Process], float]) -> float:
    leader, total = psutil.Process(child.process.pid), 0.0
    for process in [leader, *leader.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def memory(child: Child) -> float:
    """In MiB. Pages that processes share count once. Only Linux can say that; elsewhere they are left out."""
    return (
        _total(child, lambda each: getattr(each.memory_full_info(), "pss" if psutil.LINUX else "uss")) / MIB
    )


def resident(child: Child) -> float:
    """In MiB. Shared pages count in full, so it does not move as other programs come and go."""
    return _total(child, lambda each: each.memory_info().rss) / MIB


def cpu_seconds(child: Child) -> float:
    return _total(child, lambda each: sum(each.cpu_times()[:2]))


def settle(child: Child) -> None:
    """Waits until it has started up, which shows as half a second with next to no use of the CPU."""
    used, deadline = -1.0, time.monotonic() + 60
    while (now := cpu_seconds(child)) - used > 0.03 and time.monotonic() < deadline:
        used = now
        time.sleep(0.5)


def connections(child: Child, port: int) -> float:
    return _total(child, lambda each: sum(c.raddr[1:] == (port,) for c in each.net_connections("tcp")))


@contextmanager
def sampled(measure: Callable[[], float], interval: float = 0.2) -> Iterator[list[float]]:
    """Gives a list that grows while the block runs. It has a sample from before, and one from after."""
    samples, over = [measure()], threading.Event()

    def sample() -> None:
        while not over.wait(interval):
            samples.append(measure())

    (thread := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        over.set()
        thread.join()
    samples.append(measure())

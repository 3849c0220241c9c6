"""What goes wrong, and to whom."""

import signal
import time
from random import Random
from typing import Any, NamedTuple

from agentspaces_django import status
from agentspaces_django.testing import RedisServer

from .hosts import Host

KILL_CHILD, KILL_WORKER = "SIGKILL of a pool process", "SIGKILL of a whole worker"
PAUSE, FREEZE = "SIGSTOP within the lease", "SIGSTOP past the lease"
TERMINATE, KILL_REDIS = "SIGTERM", "SIGKILL of Redis"
CUT, LOSE_REPLIES = "cut connections", "lost replies"

# How many of each are in a deck, and the range of seconds that one lasts.
_DECK = {
    KILL_CHILD: (5, 0.0, 0.0),
    KILL_WORKER: (2, 0.0, 0.0),
    PAUSE: (2, 0.5, 3.0),
    FREEZE: (2, 7.0, 9.0),
    TERMINATE: (2, 0.0, 0.0),
    KILL_REDIS: (1, 0.0, 3.0),
    CUT: (3, 0.0, 4.0),
    LOSE_REPLIES: (3, 1.0, 2.0),
}


class Plan(NamedTuple):
    kind: str
    duration: float
    choice: float  # Picks the victim among those that hold work when the time comes.
    whole: bool  # A SIGSTOP is for the whole worker.


class Fault(NamedTuple):
    kind: str
    at: float
    until: float
    pids: list[int]
    held: int  # Takes that its victims held just before.


def schedule(random: Random, count: int) -> list[Plan]:
    """It starts with one of each kind, so that a short run has them all."""
    kinds = random.sample(list(_DECK), len(_DECK))
    deck = [kind for kind, (share, _, _) in _DECK.items() for _ in range(share)]
    while len(kinds) < count:
        kinds += random.sample(deck, len(deck))
    return [
        Plan(kind, random.uniform(*_DECK[kind][1:]), random.random(), random.random() < 0.5)
        for kind in kinds[:count]
    ]


def targets(hosts: list[Host]) -> list[dict[str, Any]]:
    """The processes that may be struck: none, unless a second worker is there to take over."""
    nodes = {host.worker.node for host in hosts if host.available}
    live = [each for each in status.processes() if each["node"] in nodes]
    return live if len({each["node"] for each in live}) > 1 else []


def strike(plan: Plan, hosts: list[Host], redis: RedisServer) -> Fault | None:
    """Does nothing unless a victim holds work."""
    live = targets(hosts)
    busy = sorted((each for each in live if each["takes"]), key=lambda each: (each["node"], each["pid"]))
    if not busy:
        return None
    chosen = busy[int(plan.choice * len(busy))]
    host = next(each for each in hosts if each.worker.node == chosen["node"])
    alone = plan.kind == KILL_CHILD or (plan.kind in (PAUSE, FREEZE) and not plan.whole)
    victims = [each for each in live if plan.kind == KILL_REDIS or each["node"] == chosen["node"]]
    victims, pid = ([chosen], chosen["pid"]) if alone else (victims, None)

    at = time.time()
    if plan.kind == KILL_CHILD:
        host.signal(signal.SIGKILL, pid)
    elif plan.kind == KILL_WORKER:
        host.restart()
    elif plan.kind in (PAUSE, FREEZE):
        host.freeze(plan.duration, pid)
    elif plan.kind == TERMINATE:
        host.terminate()
    elif plan.kind == CUT:
        host.proxy.cut(plan.duration)
    elif plan.kind == LOSE_REPLIES:
        host.proxy.lose_replies(plan.duration)
    else:
        redis.kill()
        time.sleep(plan.duration)
        redis.start().wait()
    pids, held = [each["pid"] for each in victims], sum(each["takes"] for each in victims)
    return Fault(plan.kind, at, max(at + plan.duration, time.time()), pids, held)

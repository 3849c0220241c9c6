"""What the coordination panels cost as joins pile up. Run it with `python -m benchmarks.panels`."""

import argparse
import statistics
import time
from collections import defaultdict
from typing import Any

from pydantic import BaseModel

from .setting import project


class Left(BaseModel):
    key: int


class Right(BaseModel):
    key: int


class Element(BaseModel):
    key: int


class Lot(BaseModel):
    key: int


def _lanes() -> dict[str, Any]:
    """Publishes an agent that no worker runs, so that what it is given stays."""
    from agentspaces_django import agent, bid, join, reduce, take
    from agentspaces_django.agents.cards import card_of
    from agentspaces_django.agents.directory import publish
    from agentspaces_django.agents.registry import registry
    from agentspaces_django.group import connect
    from agentspaces_django.space.faces import BLOCKING, block

    @agent
    class Piler:
        @join("key")
        def pair(self, left: Left, right: Right) -> None: ...

        @reduce("key")
        def fold(self, state: Right | None, element: Element) -> Right | None: ...

        @bid
        def price(self, lot: Lot) -> float | None: ...

        @take
        def buy(self, lot: Lot) -> None: ...

    piler = registry().agents["piler"]
    block(publish(block(connect(BLOCKING)), [card_of(piler)]))
    return {each.lane.method: each.lane for each in piler.handlers}


def _measure(client: Any, runs: int) -> tuple[float, dict[str, float]]:
    """The overview's CPU time, and the median of each script's longest call in Redis, in ms."""
    import redis

    from agentspaces_django.admin.pages import url
    from agentspaces_django.conf import settings
    from agentspaces_django.space.scripts import script

    server = redis.Redis.from_url(settings().redis_url)
    server.config_set("slowlog-log-slower-than", 100)
    names = {
        script(name).sha.encode(): name
        for name in ("census", "unread", "lined", "glance", "bids", "describe", "parts")
    }
    cpu, longest = [], defaultdict(list)
    for _ in range(runs):
        server.slowlog_reset()
        started = time.process_time()
        assert b"panel-joins" in client.get(url("changelist")).content
        cpu.append(1000 * (time.process_time() - started))
        calls: Any = server.slowlog_get(128)
        for sha, name in names.items():
            longest[name].append(
                max((each["duration"] for each in calls if sha in each["command"]), default=0) / 1000
            )
    return statistics.median(cpu), {name: statistics.median(each) for name, each in longest.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.panels", description=__doc__)
    parser.add_argument("--joins", type=int, default=100_000, help="Also the number of a reducer's elements.")
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    with project():
        from django.contrib.auth.models import User
        from django.test import Client

        from agentspaces_django import fleet
        from agentspaces_django.group import connect
        from agentspaces_django.space.faces import BLOCKING, block

        client, lanes, made = Client(), _lanes(), 0
        client.force_login(User.objects.create_superuser("operator"))
        print(
            "| Open joins | Overview, CPU ms | Longest call in Redis, ms (0 is under 0.1) |\n|---:|---:|---|"
        )
        for count in (10, options.joins):
            fleet.submit_many([Left(key=key) for key in range(made, count)], space="work")
            fleet.submit_many([Element(key=key % 100) for key in range(made, count)], space="work")
            for lane in lanes["pair"], lanes["fold"]:
                while block(lane.sift(block(connect(BLOCKING)))):
                    pass
            made, (cpu, scripts) = count, _measure(client, options.runs)
            print(
                f"| {count:,} | {cpu:.0f} | {', '.join(f'{name} {ms:.1f}' for name, ms in scripts.items())} |"
            )


if __name__ == "__main__":
    main()

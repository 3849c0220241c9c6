"""Housekeeping: fills the rollups and the sink, frees what the dead reserved, and wakes parked tasks."""

import asyncio
import time
from collections.abc import Callable
from functools import lru_cache

from django.db import connections

from ..conf import extension, settings
from ..conf.usage import Usage
from ..exceptions import RedisUnavailable
from ..group import Group
from ..runtime.forks import ForkGuard
from ..space.faces import block, block_each
from ..space.keyring import Keyring
from ..space.store import Store
from ..trust.keys import policy_of
from ..trust.policy import Policy
from ..trust.problems import report
from . import log, rollups
from .sinks import UsageSink

ROLLUPS = "rollups"

# One turn ends after this long, so that a backlog does not hold up the worker's other chores.
TURN = 5.0

_querying = ForkGuard()


def _readers() -> list[str]:
    """Each sink has its own place in the log, so peers may have different ones."""
    conf = settings().usage
    idle = conf.sink == Usage.sink and not conf.metrics_space
    return [ROLLUPS] if idle else [ROLLUPS, f"{conf.sink} {conf.metrics_space}"]


async def tend(group: Group) -> None:
    store = group.awaiting
    budgets = _fingerprint(policy_of(store.keyring.trust), store.keyring)
    args = {"readers": _readers(), "budgets": budgets, "keep": store.keep}
    while (turns := await store.link.call("usage_chores", args)) is None:
        pass
    for reader, after in turns:
        await asyncio.to_thread(_take_turn, group.blocking, reader.decode(), after)


@lru_cache(maxsize=1)
def _fingerprint(policy: Policy, keyring: Keyring) -> str:
    budgets = [(each.scope, each.subject, each.amount, each.unit, each.period) for each in policy.budgets]
    prices = [(each.model, each.provider, each.input, each.output) for each in policy.prices]
    return keyring.digest(ascii((budgets, prices)).encode())


def _take_turn(store: Store, reader: str, after: int) -> None:
    def mark(position: int, *, done: bool = False) -> None:
        block(store.link.call("usage_mark", {"reader": reader, "position": position, "done": done}))

    try:
        if reader == ROLLUPS:
            with _querying:
                _roll_up(store, mark)
        else:
            _export(store, after, mark)
    except RedisUnavailable:
        raise
    except Exception as error:
        to = "the database" if reader == ROLLUPS else settings().usage.sink
        report(f"Usage waits in Redis, as it could not be given to {to}: {error!r}")
    finally:
        connections.close_all()
        mark(0, done=True)


def _roll_up(store: Store, mark: Callable[[int], None]) -> None:
    deadline, position = time.monotonic() + TURN, rollups.position()
    mark(position)  # Its last writer may have died before it could say so.
    for page in block_each(log.pages(store, position)):
        if not rollups.add(page):
            return
        mark(page.end)
        if time.monotonic() > deadline:
            return
    _prune(settings().group, int(time.time() // 3600))


@lru_cache(maxsize=1)
def _prune(group: str, hour: int) -> None:
    rollups.prune()


def _export(store: Store, after: int, mark: Callable[[int], None]) -> None:
    sink: UsageSink = extension(settings().usage.sink)
    deadline = time.monotonic() + TURN
    for page in block_each(log.pages(store, after)):
        sink.record([call.public() for call in page.calls])
        mark(page.end)
        if time.monotonic() > deadline:
            return

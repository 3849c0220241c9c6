"""How many tasks have ended, from the tallies that Redis keeps."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from ..space.faces import block
from ..space.store import Store

PERIOD = 10  # Seconds, as in tallies.lua.

Counts = Counter[tuple[str, str, str]]  # By topic, agent and outcome.


def _summed(hashes: Iterable[list[bytes]]) -> Counts:
    counts = Counts()
    for flat in hashes:
        for name, count in zip(flat[::2], flat[1::2], strict=True):
            with suppress(ValueError):  # It is no tally.
                topic, agent, outcome = name.decode().split(" ")
                counts[topic, agent, outcome] += int(count)
    return counts


def totals(store: Store) -> Counts:
    """They only rise, and every process gives the same."""
    while (hashes := block(store.link.call("totals", {"keep": store.keep}))) is None:
        pass
    return _summed(hashes)


def lately(store: Store, now: float) -> Counts:
    """Those of the last 10 to 20 seconds, by Redis's clock."""
    current = int(now // PERIOD)
    return _summed(block(store.link.call("history", {"periods": [current, current - 1]})))

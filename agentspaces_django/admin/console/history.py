"""What has ended lately, from the tallies that Redis keeps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ...space.faces import block
from ...space.store import Store

PERIOD = 10  # Seconds, as in tallies.lua.
PERIODS_A_BAR = 3
BARS = 30
MINUTES = BARS * PERIODS_A_BAR * PERIOD // 60


@dataclass
class Activity:
    """Counts for each bar of a chart, oldest first."""

    done: list[int] = field(default_factory=lambda: [0] * BARS)
    failed: list[int] = field(default_factory=lambda: [0] * BARS)
    retried: list[int] = field(default_factory=lambda: [0] * BARS)
    last_minute: int = 0  # Tasks done in the current period and the five before it.

    @classmethod
    def of(cls, parts: Iterable["Activity"]) -> "Activity":
        parts = [cls(), *parts]

        def total(outcome: str) -> list[int]:
            return list(map(sum, zip(*(getattr(each, outcome) for each in parts), strict=True)))

        return cls(total("done"), total("failed"), total("retried"), sum(each.last_minute for each in parts))


class History:
    """A period that has ended never changes, so it is read once."""

    def __init__(self) -> None:
        self._ended: dict[int, list[tuple[str, str, str, int]]] = {}

    def read(self, store: Store, now: float) -> dict[tuple[str, str], Activity]:
        """By topic and agent."""
        current = int(now // PERIOD)
        first = (current // PERIODS_A_BAR - BARS + 1) * PERIODS_A_BAR
        periods = {period: rows for period, rows in self._ended.items() if first <= period < current}
        missing = [period for period in range(current, first - 1, -1) if period not in periods]
        # A reply that was cut short leaves the oldest periods for the next read.
        for period, flat in zip(
            missing, block(store.link.call("history", {"periods": missing})), strict=False
        ):
            periods[period] = list(_rows(flat))
        self._ended = {period: rows for period, rows in periods.items() if period < current}

        found = defaultdict[tuple[str, str], Activity](Activity)
        for period, rows in periods.items():
            bar, is_recent = (period - first) // PERIODS_A_BAR, (current - period) * PERIOD < 60
            for topic, agent, outcome, count in rows:
                if outcome in ("done", "failed", "retried"):
                    activity = found[topic, agent]
                    getattr(activity, outcome)[bar] += count
                    if is_recent and outcome == "done":
                        activity.last_minute += count
        return dict(found)


def _rows(flat: list[bytes]) -> Iterator[tuple[str, str, str, int]]:
    for name, count in zip(flat[::2], flat[1::2], strict=True):
        with suppress(ValueError):  # Tallies are not signed.
            topic, agent, outcome = name.decode().split(" ")
            yield topic, agent, outcome, int(count)

"""Numbers and charts as the console shows them."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.utils.html import format_html
from django.utils.safestring import SafeString

from ...space.backlogs import Backlog
from .history import BARS, MINUTES, Activity

HEIGHT, BAR, GAP = 24, 3, 1


def age(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes, seconds = divmod(int(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours // 24} d {hours % 24} h" if hours >= 24 else f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def _bars(spans: Iterable[tuple[int, float, float]]) -> str:
    """A path of bars, each given as its index, its bottom and its height."""
    return "".join(
        f"M{index * (BAR + GAP)} {HEIGHT - bottom:.1f}v-{height:.1f}h{BAR}v{height:.1f}z"
        for index, bottom, height in spans
        if height
    )


def chart(activity: Activity) -> SafeString:
    """Finished tasks, with failed attempts stacked on them. One among thousands is still visible."""
    errors = [failed + retried for failed, retried in zip(activity.failed, activity.retried, strict=True)]
    peak = max(done + error for done, error in zip(activity.done, errors, strict=True))
    good, bad = (
        [max(count / peak * (HEIGHT - 2), 1.5) if count else 0 for count in counts]
        for counts in (activity.done, errors)
    )
    return format_html(
        '<svg class="chart" viewBox="0 0 {} {}" preserveAspectRatio="none" role="img"><title>{}</title>'
        '<path class="done" d="{}"/><path class="failed" d="{}"/></svg>',
        BARS * (BAR + GAP) - GAP,
        HEIGHT,
        f"{sum(activity.done):,} done and {sum(errors):,} failed attempts in the last {MINUTES} minutes",
        _bars((index, 0, height) for index, height in enumerate(good)),
        _bars((index, good[index], height) for index, height in enumerate(bad)),
    )


@dataclass(frozen=True)
class Figures:
    """The columns that a handler, a space and the whole fleet have in common."""

    backlog: Backlog
    running: int
    activity: Activity

    @property
    def oldest(self) -> str:
        return age(self.backlog.age)

    @property
    def done(self) -> int:
        return sum(self.activity.done)

    @property
    def failed(self) -> int:
        return sum(self.activity.failed)

    @property
    def retried(self) -> int:
        return sum(self.activity.retried)

    @property
    def chart(self) -> SafeString:
        return chart(self.activity)

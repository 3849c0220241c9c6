"""Hours, days, weeks and months, by the clock of the project's TIME_ZONE."""

from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from django.utils import timezone

# Every time zone's hours begin on one of these.
_QUARTER = 900


def bounds(period: str, at: float) -> tuple[int, int]:
    """When the period around `at` begins and ends, in seconds since 1970."""
    return _bounds(period, int(at) // _QUARTER * _QUARTER, timezone.get_default_timezone())


@lru_cache(maxsize=4096)
def _bounds(period: str, at: int, zone: tzinfo) -> tuple[int, int]:
    local = datetime.fromtimestamp(at, zone)
    if period == "hour":
        hour = at - local.minute * 60
        return hour, hour + 3600
    start = local.replace(hour=0, minute=0, fold=0)
    if period == "month":
        start = start.replace(day=1)
        end = (start + timedelta(days=31)).replace(day=1)
    elif period == "week":
        start -= timedelta(days=start.weekday())
        end = start + timedelta(days=7)
    else:
        end = start + timedelta(days=1)
    return int(start.timestamp()), int(end.timestamp())


def moment(at: int) -> datetime:
    return datetime.fromtimestamp(at, timezone.get_default_timezone())

"""Logs what would otherwise be logged every second."""

import logging
import time
from functools import lru_cache

logger = logging.getLogger(__name__)

QUIET_FOR = 300


def report(problem: str) -> None:
    _report(problem, time.monotonic() // QUIET_FOR)


@lru_cache(maxsize=256)
def _report(problem: str, period: float) -> None:
    logger.error("%s", problem)

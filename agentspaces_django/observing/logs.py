"""Gives every log record the task that it was made for. It is imported before Django is set up."""

import logging
import sys
from functools import cache
from typing import Any

_TAKES = f"{__name__.partition('.')[0]}.runtime.take"


def _take_of(record: logging.LogRecord) -> Any:
    # A process that has not imported the module runs no handler.
    module = sys.modules.get(_TAKES)
    if not hasattr(module, "Take"):
        return None
    assert module
    # The worker logs of a take from outside it too, as when it is lost.
    if isinstance(record.args, tuple) and record.args and isinstance(record.args[0], module.Take):
        return record.args[0]
    return module.running.get()


@cache
def install() -> None:
    """The names have a prefix, as logging refuses an `extra` that a record already has."""
    make = logging.getLogRecordFactory()

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if take := _take_of(record):
            fields = take.id, take.agent, take.attempt, f"{take.agent}[{take.id}#{take.attempt}] "
        else:
            fields = "", "", 0, ""
        vars(record).update(
            zip(("fleet_task", "fleet_agent", "fleet_attempt", "fleet_label"), fields, strict=True)
        )
        return record

    logging.setLogRecordFactory(make_record)

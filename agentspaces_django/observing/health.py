"""Whether the fleet is doing its work."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from django.db import Error as DatabaseError
from django.db import router
from django.db.models import Count, Min
from django.utils import timezone

from .. import status
from ..conf import settings
from ..exceptions import EntryRejected, FleetError, RedisUnavailable
from ..group import connect
from ..models import OutboxEntry
from ..space.faces import BLOCKING, block
from ..space.store import Store
from ..status import HandlerStatus, Survey
from . import endings

# A task that is tried again keeps its age, so for an instant it looks neglected. A second look tells.
SECOND_LOOK = 0.25


class Level(IntEnum):
    """Its value is the exit code of `manage.py fleet health`."""

    OK = 0
    DEGRADED = 1
    FAILING = 2

    @property
    def label(self) -> str:
        return self.name.lower()


class Problem(NamedTuple):
    level: Level
    check: str
    subject: str
    message: str


@dataclass(frozen=True)
class Report:
    problems: list[Problem]

    @property
    def level(self) -> Level:
        return max((each.level for each in self.problems), default=Level.OK)

    def json(self) -> dict[str, Any]:
        problems = [each._asdict() | {"level": each.level.label} for each in self.problems]
        return {"status": self.level.label, "problems": problems}


def outbox() -> tuple[int, float]:
    """How many entries it holds, and the age of the oldest."""
    rows = OutboxEntry.objects.using(router.db_for_write(OutboxEntry)).filter(group=settings().group)
    found = rows.aggregate(size=Count("pk"), oldest=Min("created"))
    return found["size"], (timezone.now() - found["oldest"]).total_seconds() if found["size"] else 0.0


def _outbox_problems() -> Iterator[Problem]:
    size, age = outbox()
    if age > settings().health.max_outbox:
        message = (
            f"The outbox holds {size:,}, the oldest for {age:,.0f} s. Workers send these: "
            f"see that one runs, and what its log says."
        )
        yield Problem(Level.FAILING, "outbox", "", message)


def _wait_for(survey: Survey, handler: HandlerStatus) -> float:
    """How long work has waited for it. What its filter has yet to see may be as old as any in the topic."""
    topic = survey.taken.get(handler.lane.topic)
    unsifted = topic.age if topic and handler.backlog.unsifted else None
    return max(handler.backlog.age or 0, unsifted or 0)


def _handler_problems(store: Store, survey: Survey) -> Iterator[Problem]:
    limits, handlers = settings().health, survey.handlers + survey.built_in
    busy = set(survey.running) | {(topic, agent) for topic, agent, _ in endings.lately(store, survey.time)}
    working = [
        each
        for each in handlers
        if each.state == "live" and (survey.sampled or (each.lane.topic, each.lane.agent) in busy)
    ]
    for handler in handlers:
        lane, age = handler.lane, _wait_for(survey, handler)
        waiting = f"Work has waited {age:,.0f} s for {lane.name}"
        if handler in working:
            if age > limits.max_backlog:
                message = f"{waiting}, which is busy. Add workers, or raise its concurrency."
                yield Problem(Level.DEGRADED, "backlog", lane.name, message)
            continue
        shared = any(each.lane.topic == lane.topic and _wait_for(survey, each) >= age for each in working)
        if age <= limits.max_wait or shared or handler.state == "retired":
            continue
        if handler.state == "paused":
            yield Problem(Level.DEGRADED, "paused", lane.name, f"{waiting}, which is paused.")
        else:
            why = handler.reason or "its workers are up, but take nothing"
            yield Problem(Level.FAILING, "untaken", lane.name, f"{waiting}: {why}.")


def _is_task(store: Store, entry_id: str) -> bool:
    """A reducer's state also stays for ever, and no one is meant to take it."""
    try:
        [opened] = block(store.load([entry_id], whole=False))
    except EntryRejected:
        return True
    return opened is not None and not (opened.header.terms or {}).get("stays")


def _orphan_problems(store: Store, survey: Survey) -> Iterator[Problem]:
    """Tasks that are in no handler's backlog."""
    handlers = [each for each in survey.handlers + survey.built_in if each.state != "retired"]
    served = {queue for each in handlers for queue in each.lane.queues}
    sifting = {each.lane.topic for each in handlers if each.backlog.unsifted}
    overdue = block(store.link.call("overdue", {"age": round(settings().health.max_wait * 1000)}))
    for *names, age, queues in overdue:
        topic, task, *queues = (each.decode(errors="replace") for each in (*names, *queues))
        if topic not in sifting and served.isdisjoint(queues) and _is_task(store, task):
            message = (
                f"Task {task} has waited {age / 1000:,.0f} s in {topic}, and no agent takes it. "
                f"Deploy one that does, or cancel it."
            )
            yield Problem(Level.FAILING, "untaken", task, message)


def _work_problems() -> list[Problem]:
    survey, store = status.survey(), block(connect(BLOCKING))
    found = [*_handler_problems(store, survey), *_orphan_problems(store, survey)]
    if all(each["draining"] for each in survey.processes):
        found.append(Problem(Level.DEGRADED, "workers", "", "No worker is taking work."))
    return found


def _confirmed_work_problems() -> list[Problem]:
    first = _work_problems()
    if not (suspects := {each.subject for each in first if each.check == "untaken"}):
        return first
    time.sleep(SECOND_LOOK)
    return [each for each in _work_problems() if each.check != "untaken" or each.subject in suspects]


def check() -> Report:
    """The worst problems come first."""
    found: dict[Problem, None] = {}
    for look in (_confirmed_work_problems, _outbox_problems):
        try:
            found |= dict.fromkeys(look())
        except (DatabaseError, FleetError) as error:
            if isinstance(error, DatabaseError) or isinstance(error.__cause__, DatabaseError):
                found[Problem(Level.FAILING, "database", "", f"The database failed: {error}")] = None
                break
            name = "redis" if isinstance(error, RedisUnavailable) else "setup"
            found[Problem(Level.FAILING, name, "", str(error))] = None
    return Report(sorted(found, key=lambda each: -each.level))

"""What `fleet` offers of usage."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any, TypedDict, Unpack

from django.utils import timezone

from ..conf import settings
from ..durations import Duration, seconds
from ..exceptions import InvalidInput, choices
from ..group import connect, prepare
from ..space.faces import AWAITING, BLOCKING, Face, block
from ..tasks.sending import owner_id
from ..tasks.task import Task
from . import totals
from .books import books_of
from .records import ModelUsage, charged_to
from .totals import BREAKDOWNS, Question, Usage

__all__ = ["ModelUsage", "Usage", "ausage", "charged_to", "usage"]


class Filters(TypedDict, total=False):
    model: str | None
    provider: str | None
    peer: str | None
    agent: str | None  # `name` or `peer/name`.
    owner: Any  # A user, or a user's primary key.
    tree: Task | str | None  # The task that the tree began with.
    since: datetime | date | Duration | None  # A duration counts back from now.
    until: datetime | date | Duration | None
    by: str | Sequence[str] | None


def usage(**filters: Unpack[Filters]) -> Usage:
    """What the group's model calls have used, up to this moment. `by=` fills its `.breakdown`."""
    return block(_usage(BLOCKING, filters))


async def ausage(**filters: Unpack[Filters]) -> Usage:
    return await _usage(AWAITING, filters)


async def _usage(face: Face, filters: Filters) -> Usage:
    question = _question(filters)
    store = await connect(face)
    await books_of(await prepare(face)).flush(face)
    return await totals.read(store, question)


def _question(filters: Filters) -> Question:
    for name in filters.keys() - Filters.__optional_keys__:
        raise TypeError(f"There is no filter {name!r}. {choices(name, Filters.__optional_keys__)}")
    given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
    since, until = (_moment(given.pop(name), name) if name in given else None for name in ("since", "until"))
    by = given.pop("by", ())
    by = tuple(by) if isinstance(by, list | tuple) else (by,)
    for each in by:
        if each not in BREAKDOWNS:
            raise InvalidInput(f"Usage has no breakdown by {each!r}. {choices(each, BREAKDOWNS)}")
    if "owner" in given:
        given["owner"] = owner_id(given["owner"])
    if isinstance(given.get("tree"), Task):
        given["tree"] = given["tree"].id
    for name, value in given.items():
        if not (isinstance(value, str) and value and value.isprintable()):
            raise InvalidInput(f"{name}={value!r:.80} must be a name, as text.")
    if "/" not in given.get("agent", "/"):
        given["agent"] = f"{given.get('peer', settings().peer)}/{given['agent']}"
    return Question(given, since, until, by)


def _moment(value: Any, name: str) -> float:
    if not isinstance(value, date):
        return timezone.now().timestamp() - seconds(value, name)
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if timezone.is_naive(moment):
        moment = moment.replace(tzinfo=timezone.get_default_timezone())
    return moment.timestamp()

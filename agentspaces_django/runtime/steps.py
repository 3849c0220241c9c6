"""Work that a task does once, however many attempts it takes."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from django.db import connections
from django.db.models import Model

from .. import signals
from ..exceptions import Fail, InvalidInput, LeaseLost
from ..journal import rows
from ..journal.identity import name_of
from ..journal.journal import Place, within
from ..journal.values import Unstorable, pack, row_state
from ..space.faces import BLOCKING, Face, block
from . import transactions
from .invoking import invoke
from .take import Take, running


async def record(face: Face, take: Take, kind: str, name: str, packed: dict[str, bytes]) -> None:
    await take.journal.record(face, packed)
    if signals.step_recorded.receivers:
        signals.step_recorded.send(Take, take=take, kind=kind, name=name)


def _which(row: Model) -> str:
    return f"{row._meta.label} {None if row._state.adding else row.pk}"


def _ahead_of_other_hooks(
    aliases: list[str], then: Callable[[], None], otherwise: Callable[[], None]
) -> None:
    """Django drops the hooks behind one that raises, though the transaction has committed."""
    transactions.OnCommit(aliases, then, otherwise)
    for alias in aliases:
        hooks = connections[alias].run_on_commit
        hooks.insert(0, hooks.pop())


async def once(
    face: Face,
    take: Take,
    place: Place,
    kind: str,
    name: str,
    work: Callable[[], Awaitable[Any]],
    touched: Sequence[Model],
) -> tuple[Any, bool]:
    """The result of `work`, and whether it comes from an earlier attempt.

    `touched` are the model instances that it may change. Skipping it changes them in the same way, as a
    later `save()` would otherwise undo its work.
    """
    take.check()
    if found := await take.journal.recall(face, place.key, f"{kind} {name}"):
        take.journal.moved_on()
        take.lease.touch()
        take.stream(found[1], None)
        for index, which, state in found[2]:
            if index < len(touched) and _which(touched[index]) == which:
                rows.restore(touched[index], state)
        if kind == "step":
            take.trace(kind, name, replayed=True)
        return found[0], True
    before = [(_which(row), pack(row_state(row))) for row in touched]
    started, raised = time.monotonic(), None
    try:
        with within(place.key) as scope:
            result = await work()
    except BaseException as error:
        raised = type(error).__name__
        place.give_back()
        raise
    finally:
        if kind == "step":  # A tool has events of its own.
            take.trace(kind, name, duration=time.monotonic() - started, error=raised)
    if not take.journal.enabled:
        return result, False
    after = zip(before, map(row_state, touched), strict=True)
    changed = [
        [index, which, state] for index, ((which, old), state) in enumerate(after) if pack(state) != old
    ]
    try:
        packed = {place.key: pack([result, "".join(text for _, text in scope.streamed), changed])}
    except Unstorable as error:
        raise Fail(
            f"The result of {kind} {name} cannot be stored: {error}. Return plain data, a pydantic model, "
            f"a dataclass or a Django model instance."
        ) from None

    async def finish(face: Face) -> None:
        take.journal.moved_on()
        await record(face, take, kind, name, packed)

    def on_commit() -> None:
        with suppress(LeaseLost):  # The handler learns of it at its next step.
            block(finish(BLOCKING))

    if aliases := await transactions.open_aliases(face):
        await face.sync(_ahead_of_other_hooks, aliases, on_commit, place.give_back)
    else:
        await finish(face)
    return result, False


async def step(
    face: Face, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if not callable(function):
        raise InvalidInput(
            f"A step is a function, and {function!r:.80} is not. Write step(fn, x), not step(fn(x))."
        )
    call, take = partial(function, *args, **kwargs), running.get()
    if take is None:
        return await invoke(face, call)
    name, identity = name_of(function), take.journal.identity()
    try:
        place = take.journal.place("step", identity.of_call(call))
    except Unstorable as error:
        raise Fail(
            f"The arguments of step {name} cannot be recognised on a later attempt: {error}. "
            f"Pass plain data, such as an id, and make the object inside the step."
        ) from None
    return (await once(face, take, place, "step", name, partial(invoke, face, call), identity.rows))[0]

"""Work that a task does once, however many attempts it takes."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .. import signals
from ..exceptions import Fail, InvalidInput, LeaseLost
from ..journal import identity
from ..journal.journal import Place, within
from ..journal.values import Unstorable, pack
from ..space.faces import BLOCKING, Face, block
from . import transactions
from .invoking import invoke
from .take import Take, running


async def record(face: Face, take: Take, kind: str, name: str, packed: dict[str, bytes]) -> None:
    await take.journal.record(face, packed)
    if signals.step_recorded.receivers:
        signals.step_recorded.send(Take, take=take, kind=kind, name=name)


async def once(
    face: Face, take: Take, place: Place, kind: str, name: str, work: Callable[[], Awaitable[Any]]
) -> tuple[Any, bool]:
    """The result of `work`, and whether it comes from an earlier attempt."""
    take.check()
    if found := await take.journal.recall(face, place.key, f"{kind} {name}"):
        take.journal.unproven.clear()
        take.lease.touch()
        take.stream(found[1], None)
        return found[0], True
    try:
        with within(place.key) as scope:
            result = await work()
    except BaseException:
        place.give_back()
        raise
    if not take.journal.enabled:
        return result, False
    try:
        packed = {place.key: pack([result, "".join(text for _, text in scope.streamed)])}
    except Unstorable as error:
        raise Fail(
            f"The result of {kind} {name} cannot be stored: {error}. Return plain data, a pydantic model, "
            f"a dataclass or a saved model instance."
        ) from None

    async def finish(face: Face) -> None:
        take.journal.unproven.clear()
        await record(face, take, kind, name, packed)

    def on_commit() -> None:
        with suppress(LeaseLost):  # The handler learns of it at its next step.
            block(finish(BLOCKING))

    if aliases := await transactions.open_aliases(face):
        await face.sync(transactions.OnCommit, aliases, on_commit, place.give_back)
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
    name = identity.name_of(function)
    try:
        place = take.journal.place("step", identity.of_call(call))
    except Unstorable as error:
        raise Fail(
            f"The arguments of step {name} cannot be recognised on a later attempt: {error}. "
            f"Pass plain data, such as an id, and make the object inside the step."
        ) from None
    return (await once(face, take, place, "step", name, partial(invoke, face, call)))[0]

"""What the Celery task `agentspaces.call` does in the fleet."""

from collections.abc import Sequence
from typing import Any, cast

from ..agents.returns import Encoded
from ..exceptions import InvalidInput, TaskError
from ..group import prepare
from ..space.drafts import Draft
from ..space.faces import Face
from ..space.payloads import parse
from ..tasks import sending
from ..tasks.routing import route
from ..tasks.waiting import wait_for


async def task_id(face: Face, celery_id: str) -> str:
    return (await prepare(face)).blocking.keyring.digest(b"celery", celery_id.encode())


def _input(previous: Sequence[Any], given: Any, into: str | None) -> dict[str, Any]:
    if len(previous) > 1:
        raise InvalidInput(f"A fleet call takes one positional argument, and was given {len(previous)}.")
    if not isinstance(given, dict | None):
        raise InvalidInput(f"The input of a fleet call is a dict, and not {type(given).__name__}.")
    if into is not None:
        if not previous:
            raise InvalidInput(f"into={into!r} needs the result of a step before this one.")
        return {**(given or {}), into: previous[0]}
    if given is not None or not previous:
        return given or {}
    if not isinstance(previous[0], dict):
        raise InvalidInput(
            f"The step before gave {type(previous[0]).__name__}, and an entry's fields come as a dict. "
            f"Name the field that it fills, with into=."
        )
    return previous[0]


async def submit(
    face: Face,
    celery_id: str | None,
    previous: Sequence[Any],
    *,
    input: Any = None,
    into: str | None = None,
    encoded: tuple[str, dict[str, str]] | None = None,
    key: str | None = None,
    **options: Any,
) -> Draft:
    """A message that Celery delivers twice arrives at the same task."""
    if encoded:  # An instance was checked by its class, whose JSON may be looser than its schema.
        found = await route(face, options["type"], options.get("space"), options.get("to"))
        entry = Encoded(found.type, encoded[0].encode(), encoded[1])
        draft = sending.draft(entry, found.space, cast(sending.Options, options), owed=True)
    else:
        draft = await sending.task_draft(face, _input(previous, input, into), **options)
    if key is not None:
        await sending.keyed(face, draft, key)
    elif celery_id:
        await sending.keyed(face, draft, celery_id)
        draft.header = draft.header._replace(id=await task_id(face, celery_id))
    await sending.send_now(face, [draft])
    return draft


async def result(face: Face, task_id: str) -> Any:
    """It waits only in eager mode, or for a dead letter that was retried just now."""
    outcome = (await wait_for(face, [task_id], float("inf")))[task_id]
    assert not isinstance(outcome, TaskError)
    return parse(outcome.json())

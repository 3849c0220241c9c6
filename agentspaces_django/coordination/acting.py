"""Does at once what a handler could have returned: a motion, a ballot or a contribution."""

from typing import Any

from ..agents.returns import Act, encode_entry
from ..group import prepare
from ..space.drafts import Draft, give_up
from ..space.faces import Face
from ..tasks import sending


async def perform(face: Face, act: Act, owner: Any = None) -> tuple[list[Draft], list[str]]:
    """Gives what it wrote, and Redis's reply to each. Inside `atomic()` there are no replies yet."""
    # In a handler, this has the same id on every attempt, and is refused once the take is over.
    model = sending.draft(encode_entry(act.answer()), "", {"owner": owner}, owed=False)
    try:
        drafts = act.drafts((await prepare(face)).blocking.keyring, model.header)
    except BaseException:
        give_up([model])
        raise
    for each in drafts:
        each.token = model.token
    drafts[-1].unsent = model.unsent
    return drafts, list(await sending.send(face, drafts))

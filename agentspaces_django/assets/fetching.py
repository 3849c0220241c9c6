"""Asks an asset for rows. Identical queries share one task, which belongs to none of their callers."""

import time
from collections.abc import Mapping
from typing import Any

from .. import spans
from ..conf import settings
from ..durations import Duration, patience
from ..exceptions import EntryRejected, NotPermitted, ResultRejected, TaskFailed, TaskTimeout
from ..group import connect
from ..models import Operation
from ..runtime import steps
from ..runtime.take import running
from ..space.drafts import Draft, placement
from ..space.envelope import Header, new_id
from ..space.faces import Face
from ..space.names import check_name
from ..space.payloads import dump, parse
from ..space.store import Store
from ..space.verdicts import WRITE
from ..tasks import sending, waiting
from ..tasks.outcomes import Answer, checked
from . import catalog, parameters
from .catalog import Asset
from .declarations import fingerprint
from .rows import Rows

# How long a query waits for an agent to start on it.
QUEUE_LEASE = 600.0

# A stale answer stays this much longer, for those who waited for it and have yet to read it.
GRACE = 60.0


async def fetch(
    face: Face,
    name: str,
    given: Mapping[str, Any],
    *,
    owner: Any = None,
    timeout: Duration | None = None,
    surface: str | None = None,
) -> Rows:
    """The rows of an asset. With `surface`, a model asks: only an agent on that allowlist serves it, and
    the fetch counts towards LIMITS.TREE_CALLS.

    Raises InvalidInput or NotPermitted before anything is written, and a TaskError if no rows came.
    """
    take, data = running.get(), parameters.as_data(given)
    asker = sending.owner_id(owner) or (take.owner if take else None)
    limit = settings().assets.timeout if timeout is None else patience(timeout)

    async def ask() -> list[Any]:
        asset = await catalog.find(face, name, surface)
        draft = _draft(asset, parameters.encode(asset, data), None if asset.shared else asker)
        draft.quota = settings().limits.tree_calls if take and surface else None
        return await _ask(face, asset, draft, limit)

    if take is None:
        rows, truncated = await ask()
    else:
        place = take.journal.place("fetch", dump([str(name), asker, surface, data]))
        (rows, truncated), _ = await steps.once(face, take, place, "step", f"fetch {name}", ask, ())
    return Rows(rows, truncated=truncated)


async def invalidate(face: Face, name: str) -> None:
    """Queries from now on go to the source, and join none that is under way."""
    await (await connect(face)).link.call("outdate", {"asset": check_name(name, "asset")})


def _draft(asset: Asset, payload: bytes, owner: str | None) -> Draft:
    """It has no parent, whose cancellation would take it along. Its depth still stops a circle."""
    take, deepest = running.get(), settings().limits.depth
    depth = take.header.depth + 1 if take else 0
    if depth > deepest:
        raise NotPermitted(
            f"Asset {asset.name!r} was not asked: tasks nest at most {deepest} deep. Do assets fetch each "
            f"other in a circle? If not, raise AGENTSPACES['LIMITS']['DEPTH']."
        )
    header = Header(
        new_id(),
        asset.skill.space,
        asset.skill.type,
        {},
        to=asset.agent,
        owner=owner,
        depth=depth,
        expires=time.time() + QUEUE_LEASE,
        agent=take.agent.partition("/")[2] if take else "",
        keep=asset.freshness + GRACE,
        trace=spans.tracer.context(asset.skill.type),
    )
    return Draft(header, payload, owed=True)


async def _ask(face: Face, asset: Asset, draft: Draft, timeout: float) -> list[Any]:
    store, query = await connect(face), fingerprint(asset.name, draft.header.owner, draft.payload)
    await store.require(sending.caller(store), WRITE, asset.skill.space)
    args = {
        "query": store.keyring.digest(b"query", asset.agent.encode(), query.encode()),
        "asset": asset.name,
        "entry": placement(draft, store.seal([draft])[0]),
        "life": round((2 * QUEUE_LEASE + asset.freshness) * 1000),
        "freshness": round(asset.freshness * 1000),
        "keep": store.keep,
    }
    if take := running.get():
        args |= {"asker": take.id, "tree": take.header.root or take.id}
    if isinstance(found := await store.link.call("query", args), bytes):
        raise store.full() if found == b"full" else sending.over_quota(draft)
    task_id = found[0].decode()
    try:
        if len(found) > 1:
            answer = await checked(store, task_id, [await store.open(found[1].decode(), found[2])])
        else:
            answer = await _awaited(face, asset, task_id, timeout)
        return await _believed(store, asset, query, answer)
    except EntryRejected as error:
        await invalidate(face, asset.name)  # Or it would stand in the way of a true answer.
        raise ResultRejected(f"The rows of asset {asset.name!r} were rejected: {error}", task_id) from None


async def _awaited(face: Face, asset: Asset, task_id: str, timeout: float) -> Answer:
    try:
        answer = (await waiting.wait_for(face, [task_id], timeout))[task_id]
    except TaskFailed as error:
        error.args = (f"Asset {asset.name!r} failed, in task {task_id}: {error.reason}",)
        raise
    except TaskTimeout:
        live = any(each.agent == asset.agent for each in await catalog.assets(face, fresh=True))
        why = "The query carries on, and the same fetch joins it." if live else f"{asset.agent} is not live."
        raise TaskTimeout(
            f"Asset {asset.name!r} did not answer within {timeout:g} s. {why}", task_id
        ) from None
    assert isinstance(answer, Answer)
    return answer


async def _believed(store: Store, asset: Asset, query: str, answer: Answer) -> list[Any]:
    writer = answer.outputs[0].writer
    if writer != asset.agent:
        raise EntryRejected(f"{asset.agent} was asked, and {writer} answered.")
    if not (verdict := await store.final_verdict(writer, Operation.CONNECTOR_SERVE, asset.name)).allowed:
        raise EntryRejected(f"{verdict.reason}.")
    match parse(answer.json()):
        case {"query": said, "truncated": bool(truncated), "rows": list(rows)} if said == query:
            return [rows, truncated]
    raise EntryRejected("they are not the answer to this query.")

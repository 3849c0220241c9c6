"""What the holder of a take can do. Each reply is 'ok', or why the take is over: 'lost' or 'cancelled'."""

import logging
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from ..exceptions import EntryRejected
from .batcher import MOST_BYTES, MOST_ITEMS, batches
from .drafts import Draft, placement, weight
from .envelope import Header, seal
from .lanes import Claim
from .store import Record, Store
from .verdicts import UnknownContentKey

logger = logging.getLogger(__name__)

MAX_OUTPUTS = 1000

_FAILURE = "<failure>"
_CAUSES = {
    "lease": "its take lease ran out before the handler finished",
    "death": "the process that held it died",
    "interrupted": "its process died or shut down, which spent no attempt",
    "returned": "its worker handed it back, which spent no attempt",
    "parked": "it was parked until a budget has room, which spent no attempt",
    "gathering": "it waits for more parts",
    "error": "its handler raised an exception",
}


class Failure(NamedTuple):
    reason: str
    public: str  # The reason as outside callers see it: an exception's message may hold anything.
    traceback: str = ""


class Completion(NamedTuple):
    claim: Claim
    outputs: list[Draft]
    terms: dict[str, Any] | None = None  # A bid's or a reducer's further arguments to lua/complete.lua.


class Release(NamedTuple):
    claim: Claim
    verdict: Literal["return", "retry", "fail", "park", "gather"]
    delay: float = 0.0
    failure: Failure | None = None
    forget: tuple[str, ...] = ()  # Keys to delete from the journal.
    parked_for: float = 0.0  # It wakes sooner if the budgets change.
    seen: int = 0  # How many of its parts a gathering has looked at.


Outcome = Completion | Release


def rejection(claim: Claim, error: EntryRejected) -> Release:
    """Makes a dead letter of an entry that cannot be trusted."""
    if isinstance(
        error, UnknownContentKey
    ):  # Its signature holds, so the fault is in this process's settings.
        logger.error("Entry %s is left for another process, as %s", claim.id, error)
        return Release(claim, "return", 5.0)
    logger.warning("Entry %s was rejected: %s", claim.id, error)
    reason = f"the entry was rejected, as {error}"
    return Release(claim, "fail", 0, Failure(reason, reason))


async def _settle(store: Store, script: str, takes: list[dict[str, Any]], persist: bool) -> list[str]:
    replies = await store.link.call(script, {"takes": takes, "keep": store.keep}, persist=persist)
    return [reply.decode() for reply in replies]


def _completion_weight(completion: Completion) -> int:
    return max(sum(map(weight, completion.outputs)), len(completion.outputs) * MOST_BYTES // MOST_ITEMS)


async def complete(store: Store, completions: Sequence[Completion], *, persist: bool = False) -> list[str]:
    replies = []
    for batch in batches(completions, _completion_weight):
        drafts = [draft for completion in batch for draft in completion.outputs]
        sealed = store.seal(drafts)
        for each in sealed:
            if each.blob:
                await store.stash(each, persist=persist)
        placed = map(placement, drafts, sealed)
        takes = [
            {
                "id": claim.id,
                "token": claim.token,
                "outputs": [next(placed) for _ in outputs],
                **(terms or {}),
            }
            for claim, outputs, terms in batch
        ]
        replies += await _settle(store, "complete", takes, persist)
    return replies


def _clip(text: str, length: int) -> str:
    """The start and end of `text`, as valid Unicode."""
    if len(text) > length:
        text = f"{text[: length // 2]} ... {text[-length // 2 :]}"
    return text.encode(errors="replace").decode()


def _seal_failure(store: Store, entry_id: str, failure: Failure) -> bytes:
    payload = to_json(
        [_clip(failure.reason, 1000), _clip(failure.public, 1000), _clip(failure.traceback, 8000)]
    )
    header = Header(f"{entry_id}!", "", _FAILURE, {}, answers=entry_id)
    return seal(store.keyring, [(header, payload)])[0].envelope


async def release(store: Store, releases: Sequence[Release], *, persist: bool = False) -> list[str]:
    takes: list[dict[str, Any]] = []
    for claim, verdict, delay, failure, forget, parked_for, seen in releases:
        terms = {"verdict": verdict, "delay": round((delay or parked_for) * 1000), "forget": forget}
        takes.append({"id": claim.id, "token": claim.token, "seen": seen, **terms})
        if failure:
            takes[-1]["error"] = _seal_failure(store, claim.id, failure)
    replies = []
    for batch in batches(takes, lambda take: len(take.get("error", b""))):
        replies += await _settle(store, "release", batch, persist)
    return replies


async def renew(store: Store, leases: Sequence[tuple[Claim, float]], *, persist: bool = False) -> list[str]:
    """Makes each take last at least its duration from now."""
    replies = []
    for batch in batches(leases):
        takes = [{"id": claim.id, "token": claim.token, "duration": round(s * 1000)} for claim, s in batch]
        replies += await _settle(store, "renew", takes, persist)
    return replies


async def failure_of(store: Store, entry_id: str, record: Record) -> Failure:
    """Why a failed task's last attempt ended."""
    return await explain(store, entry_id, record.cause, record.error)


async def explain(store: Store, entry_id: str, cause: str, sealed: bytes | None) -> Failure:
    """Why a take gave no result."""
    reason = _CAUSES.get(cause, "no reason was recorded")
    if cause in ("error", "parked") and sealed:
        try:
            return Failure(*from_json((await store.open(f"{entry_id}!", sealed)).payload))
        except EntryRejected as error:
            reason = f"the recorded reason was rejected, as {error}"
    return Failure(reason, reason)

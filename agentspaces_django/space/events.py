"""The event log of a tree of tasks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack

from ..exceptions import EntryRejected
from .batcher import batches
from .lanes import Claim
from .store import Store

MAX_EVENT_BYTES = 256 * 1024

ENDINGS = frozenset({"done", "failed", "cancelled", "expired"})

# For the console. Watchers never see these.
TRACES = frozenset({"model", "step", "cause"})


class Logged(NamedTuple):
    """One stored event. Scripts log `started`, `restarted`, `child`, `cause` and the endings."""

    position: int
    task: str
    kind: str
    attempt: int
    agent: str
    data: bytes


class Emission(NamedTuple):
    claim: Claim
    number: int  # Counts this take's events from 1.
    kind: str
    data: bytes


def _place(task: str, kind: str) -> str:
    return f"event:{task}:{kind}"


def content(store: Store, event: Logged) -> bytes:
    """The data of an event that a holder logged."""
    return store.keyring.decrypt(_place(event.task, event.kind), event.data)


async def emit(store: Store, emissions: Sequence[Emission]) -> dict[Claim, str]:
    """Appends events in order, waiting for Redis if need be. Returns the takes found to be over, and why."""
    over: dict[Claim, str] = {}
    for batch in batches(emissions, lambda emission: len(emission.data)):
        events: dict[Claim, list[Any]] = {}
        for claim, number, kind, data in batch:
            sealed = store.keyring.encrypt(_place(claim.id, kind), data)
            events.setdefault(claim, []).append((number, kind, sealed))
        takes = [{"id": claim.id, "token": claim.token, "events": each} for claim, each in events.items()]
        replies = await store.link.call("emit", {"takes": takes, "keep": store.keep}, persist=True)
        over |= {
            claim: reply.decode() for claim, reply in zip(events, replies, strict=True) if reply != b"ok"
        }
    return over


async def read(store: Store, tree: str, after: int, *, watch: bool = False) -> tuple[list[Logged], bool]:
    """A page of events, and whether more remain. With `watch`, the next event rings `events:<tree>`."""
    args: dict[str, Any] = {"tree": tree, "after": after}
    if watch:
        args["waiter"] = store.listener.process
    more, rows = await store.link.call("follow", args)
    events = []
    for row in rows:
        position, task, kind, attempt, agent, *data = msgpack.unpackb(row, raw=True)
        fields = (task.decode() or tree, kind.decode(), attempt, agent.decode())
        events.append(Logged(position, *fields, data[0] if data else b""))
    return events, bool(more)


async def compact(store: Store, tree: str) -> None:
    """Replaces the token events of each finished task by one `text` event, where its last token was.

    A reader may hold a cursor among the old tokens, so `text` means "this, in place of all before it".
    It is stored before any token is dropped, so a reader that races with this still ends right.
    """
    streams: dict[str, list[Logged]] = {}
    after, more = 0, True
    while more:
        events, more = await read(store, tree, after)
        for event in events:
            after = event.position
            if event.kind in ("token", "text", "restarted"):
                streams.setdefault(event.task, []).append(event)
            elif event.kind in ENDINGS:
                await _compact_task(store, tree, streams.pop(event.task, []))
    await store.link.call("compact", {"tree": tree, "put": [], "drop": [], "finished": True})


async def _compact_task(store: Store, tree: str, stream: list[Logged]) -> None:
    drop = [event.position for event in stream if event.kind == "token"]
    start = max((i for i, event in enumerate(stream) if event.kind != "token"), default=-1)
    final = stream[start + 1 :]
    put = []
    try:
        text = b"".join(content(store, event) for event in final)
    except EntryRejected:
        return
    if len(final) > 1 and len(text) <= 16 * MAX_EVENT_BYTES:
        last = final[-1]
        sealed = store.keyring.encrypt(_place(last.task, "text"), text)
        put = [(drop.pop(), msgpack.packb(last._replace(kind="text", data=sealed), use_bin_type=False))]
    elif final:
        del drop[-len(final) :]
    for batch in list(batches(drop)) or [[]] * len(put):
        await store.link.call("compact", {"tree": tree, "put": put, "drop": batch})
        put = []

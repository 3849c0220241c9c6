"""Deletes dead letters."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from . import events
from .batcher import batches
from .store import Store

AT_ONCE = 50


async def discard(store: Store, ids: Sequence[str]) -> list[bool]:
    """Says of each id whether it was a dead letter. The tasks that those submitted stay."""
    replies = []
    for start in range(0, len(ids), AT_ONCE):
        replies += await store.link.call("discard", {"ids": list(ids[start : start + AT_ONCE])})
    trees: dict[str, dict[str, int]] = defaultdict(dict)
    for task, reply in zip(ids, replies, strict=True):
        if reply and reply[0]:
            trees[reply[0].decode()][task] = reply[1]
    for tree, failed_at in trees.items():
        await _drop_events(store, tree, failed_at)
    return list(map(bool, replies))


async def _drop_events(store: Store, tree: str, failed_at: Mapping[str, int]) -> None:
    """Later events are those of a new task under the same id."""
    after, more = 0, True
    while more:
        page, more = await events.read(store, tree, after)
        after = page[-1].position if page else after
        drop = [
            event.position
            for event in page
            if event.position <= failed_at.get(event.task, 0)
            # Whoever watches an ancestor is still owed the child's ending.
            and (event.task == tree or event.kind != "failed")
        ]
        for batch in batches(drop):
            await store.link.call("compact", {"tree": tree, "put": [], "drop": batch})

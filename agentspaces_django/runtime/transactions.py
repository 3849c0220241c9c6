"""The caller's open database transactions, and work that waits for them to commit."""

import weakref
from collections.abc import Callable, Container, Iterator, Sequence

from asgiref.sync import AsyncToSync
from django.db import connections, transaction

from ..space.faces import Face


def _open() -> list[str]:
    # A test case's own atomic block never commits, so, as for Django's `durable`, it does not count.
    return [
        each.alias
        for each in connections.all(initialized_only=True)
        if each.in_atomic_block and not all(block._from_testcase for block in each.atomic_blocks)  # type: ignore[attr-defined]
    ]


def _any() -> bool:
    return any(each.in_atomic_block for each in connections.all(initialized_only=True))


def _may_have_one(face: Face) -> bool:
    # Async code is inside a transaction only when sync code above it, through async_to_sync, opened one.
    return face.blocking or bool(getattr(AsyncToSync.executors, "current", None))


async def open_aliases(face: Face) -> list[str]:
    """The databases on which the caller is inside `atomic()`."""
    return await face.sync(_open) if _may_have_one(face) else []


async def tied_to_thread(face: Face) -> bool:
    """Whether code on another thread would miss what the caller has written to the database."""
    return _may_have_one(face) and await face.sync(_any)


class OnCommit:
    """Calls `then` once all of `aliases` have committed, and `otherwise` if one rolls back."""

    def __init__(
        self, aliases: Sequence[str], then: Callable[[], None], otherwise: Callable[[], None]
    ) -> None:
        self.__qualname__ = "the fleet's on_commit callback"
        self.then = then
        self._left = len(aliases)
        # The only sign of a rollback, even to a savepoint, is that Django lets go of the callback.
        self._rolled_back = weakref.finalize(self, otherwise)
        self._rolled_back.atexit = False
        for alias in aliases:
            transaction.on_commit(self, using=alias, robust=True)

    def __call__(self) -> None:
        self._left -= 1
        if not self._left:
            self._rolled_back.detach()
            self.then()


def waiting_callbacks() -> Iterator[OnCommit]:
    """Those that wait for this thread's open transactions."""
    for alias in _open():
        for _, callback, _ in connections[alias].run_on_commit:
            if isinstance(callback, OnCommit):
                yield callback


def commit_in_test(alias: str, others: Container[int]) -> None:
    """Runs this database's callbacks, bar the ids in `others`, if only a test case's block holds them."""
    if alias in _open() or connections[alias].needs_rollback:
        return
    entries = connections[alias].run_on_commit
    for index, (savepoints, callback, robust) in enumerate(entries):
        if isinstance(callback, OnCommit) and id(callback) not in others:
            # Its place stays, as Django's captureOnCommitCallbacks counts on the list's length.
            entries[index] = (savepoints, lambda: None, robust)
            callback()

"""Makes atomic() behave inside a test case's transaction as it does in a worker."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from ..runtime import transactions


class _Thread(threading.local):
    def __init__(self) -> None:
        # The ids of the on_commit callbacks that belong to whoever waits for the running handler.
        self.callers: set[int] = set()


_thread = _Thread()


@contextmanager
def as_in_a_worker() -> Iterator[None]:
    """A handler is outside its caller's atomic() blocks, and its database errors do not break them."""
    inside = [each for each in connections.all(initialized_only=True) if each.in_atomic_block]
    callers = {id(entry[1]) for each in inside for entry in each.run_on_commit}
    with patch.object(_thread, "callers", callers), ExitStack() as stack:
        for each in inside:
            stack.enter_context(transaction.atomic(each.alias))
            for atomic in each.atomic_blocks:
                stack.enter_context(patch.object(atomic, "_from_testcase", True))
        yield


def committing(leave: Callable[..., None]) -> Callable[..., None]:
    """Makes the end of an outermost atomic() a commit for the fleet, though the test's block is around it."""

    def __exit__(atomic: transaction.Atomic, *exception: object) -> None:
        leave(atomic, *exception)
        alias = atomic.using or DEFAULT_DB_ALIAS
        transactions.commit_in_test(alias, _thread.callers)

    return __exit__

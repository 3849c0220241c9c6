"""Makes `fork` wait for the fleet's background queries.

A child that is forked while another thread is inside SQLite inherits its locks, and hangs on its first query.
"""

import os
import threading

PATIENCE = 5.0


class ForkGuard:
    """While a thread is inside it, a fork waits, for up to PATIENCE. Make it once, at import time."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(before=self._hold, after_in_parent=self._let_go, after_in_child=self._reset)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._forker: int | None = None

    def _hold(self) -> None:
        if self._lock.acquire(timeout=PATIENCE):
            self._forker = threading.get_ident()

    def _let_go(self) -> None:
        if self._forker == threading.get_ident():
            self._forker = None
            self._lock.release()

"""Keeps a worker's keys and rules fresh, so that no task waits for a query."""

import logging
import threading
from collections.abc import Callable

from django.db import connections

from ..space.keyring import FRESH_FOR, Keyring
from ..trust.keys import policy_of
from .forks import ForkGuard

logger = logging.getLogger(__name__)

_querying = ForkGuard()


class Watcher:
    def __init__(self, keyring: Keyring, on_change: Callable[[], None]) -> None:
        self._keyring = keyring
        self._on_change = on_change
        self._stopped = threading.Event()
        self._seen = keyring.trust
        self._answers = policy_of(keyring.trust).answers
        keyring.watched = True
        self._repeat(self._refresh, "agentspaces-rules")
        if self._answers:  # It has a thread to itself, so that it cannot delay a revocation.
            self._answers.set_reviewed(True)
            self._repeat(lambda: policy_of(keyring.trust).review(), "agentspaces-answers")

    def stop(self) -> None:
        self._keyring.watched = False
        if self._answers:
            self._answers.set_reviewed(False)
        self._stopped.set()

    def _refresh(self) -> bool:
        with _querying:
            self._keyring.refresh()
        before, self._seen = self._seen, self._keyring.trust
        return before is not self._seen

    def _repeat(self, changed: Callable[[], bool], name: str) -> None:
        threading.Thread(target=self._run, args=[changed], name=name, daemon=True).start()

    def _run(self, changed: Callable[[], bool]) -> None:
        while not self._stopped.is_set():
            try:
                if changed():
                    self._on_change()
                # They are kept whatever CONN_MAX_AGE says, as connecting costs far more than the query.
                for connection in connections.all(initialized_only=True):
                    if connection.errors_occurred or connection.settings_dict["OPTIONS"].get("pool"):
                        connection.close()
            except Exception:
                logger.exception("Could not read the fleet's rules")
            self._stopped.wait(FRESH_FOR)
        connections.close_all()

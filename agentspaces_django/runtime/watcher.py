"""Keeps a worker's keys and rules fresh, so that no task waits for a query."""

import logging
import threading
from collections.abc import Callable

from django.db import connections

from ..space.keyring import FRESH_FOR, Keyring
from ..trust.secrets import database

logger = logging.getLogger(__name__)


class Watcher:
    def __init__(self, keyring: Keyring, on_change: Callable[[], None]) -> None:
        self._keyring = keyring
        self._on_change = on_change
        self._stopped = threading.Event()
        keyring.watched = True
        threading.Thread(
            target=self._run, args=[keyring.trust], name="agentspaces-rules", daemon=True
        ).start()

    def stop(self) -> None:
        self._keyring.watched = False
        self._stopped.set()

    def _run(self, seen: object) -> None:
        connection = connections[database()]
        while not self._stopped.is_set():
            try:
                self._keyring.refresh()
                # It is kept whatever CONN_MAX_AGE says, as connecting costs far more than the query.
                if connection.errors_occurred or connection.settings_dict["OPTIONS"].get("pool"):
                    connection.close()
            except Exception:
                logger.exception("Could not read the fleet's rules")
            if seen is not (seen := self._keyring.trust):
                self._on_change()
            self._stopped.wait(FRESH_FOR)
        connections.close_all()

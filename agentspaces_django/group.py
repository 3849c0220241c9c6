"""This process's place in its group: one keyring, one listener, and a store for each face."""

import os
import threading
import time
from dataclasses import asdict
from typing import Any

from django.db import connections

from .agents.directory import Directory
from .conf import settings
from .models.revision import revised
from .space.address import Address
from .space.faces import Face
from .space.hub import hub, inherited
from .space.keyring import FRESH_FOR, Keyring
from .space.link import Acks, AwaitingLink, BlockingLink
from .space.listener import Listener
from .space.presence import Presence
from .space.store import Store
from .trust.keys import load_keyring
from .trust.secrets import database


class Group:
    def __init__(self, keyring: Keyring) -> None:
        conf = settings()
        address = self._address = Address(conf.redis_url, conf.group)
        acks = Acks(conf.replication.acks, conf.replication.timeout)
        keep = {name: round(duration * 1000) for name, duration in asdict(conf.retention).items()}
        self._links = BlockingLink(address, acks), AwaitingLink(address, acks)
        self.listener = Listener(address)
        self.blocking, self.awaiting = (Store(link, self.listener, keyring, keep) for link in self._links)
        self.presence = Presence(self.awaiting)
        self.directory = Directory(self.awaiting)
        self.greeted = self.closed = False

    def store(self, face: Face) -> Store:
        return self.blocking if face.blocking else self.awaiting

    def close(self) -> None:
        def on_the_hub() -> None:
            self.presence.stop()
            self.listener.close()
            self._links[1].close()

        self.closed = True
        self._address.close()
        self._links[0].close()
        hub().soon(on_the_hub)


_group: Group | None = None
_lock = threading.Lock()


def _load() -> Group:
    global _group
    with _lock:
        _group = _group or Group(load_keyring())
        return _group


async def prepare(face: Face) -> Group:
    """The group, with fresh keys and rules. It needs no Redis."""
    group = _group or await face.sync(_load)
    if (keyring := group.blocking.keyring).is_stale():
        await face.sync(keyring.refresh, time.monotonic() - FRESH_FOR)
    return group


async def connect(face: Face) -> Store:
    """The store for `face`, once Redis is known to hold this group and no other."""
    group = await prepare(face)
    store = group.store(face)
    if not group.greeted:
        await store.greet()
        group.greeted = True
    return store


def reset() -> None:
    """Forgets the group, whose settings or keys have changed."""
    global _group
    old, _group = _group, None
    if old:
        old.close()


def _on_revised(**kwargs: object) -> None:
    if _group:
        _group.blocking.keyring.expire()


def _disown_database() -> None:
    """The fleet's own queries may have opened this connection, and will use it in both processes."""
    connection: Any = connections[database()]
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        inherited.append(
            (connection.connection, getattr(connection, "_connection_pools", {}).pop(connection.alias, None))
        )
        connection.connection = None


def _after_fork() -> None:
    global _group, _lock
    _lock = threading.Lock()
    if _group:
        inherited.append(_group)
        _group.listener.disown()
        _disown_database()
        _group.blocking.keyring.forked()
        _group = Group(_group.blocking.keyring)


revised.connect(_on_revised)
os.register_at_fork(after_in_child=_after_fork)

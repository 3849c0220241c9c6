"""Keeps handlers' database connections fresh, and gives them back while a handler waits."""

import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from asgiref.sync import SyncToAsync
from django.db.backends.base.base import BaseDatabaseWrapper

from ..space.faces import Face


class _Cursors:
    """An execute wrapper that knows which cursors are still referred to."""

    def __init__(self) -> None:
        self.alive: WeakSet[Any] = WeakSet()

    def __call__(self, execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
        self.alive.add(context["cursor"])
        return execute(sql, params, many, context)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.connections: WeakKeyDictionary[BaseDatabaseWrapper, _Cursors] = WeakKeyDictionary()


_thread = _Thread()


def track(connection: BaseDatabaseWrapper, **kwargs: Any) -> None:
    """Receives `connection_created` in workers, so that handlers that use no database pay nothing."""
    if connection not in _thread.connections:
        _thread.connections[connection] = cursors = _Cursors()
        connection.execute_wrappers.insert(0, cursors)


def refresh() -> None:
    """What Django does around a request."""
    if _thread.connections:
        for connection in list(_thread.connections):
            connection.close_if_unusable_or_obsolete()


def close() -> None:
    for connection in list(_thread.connections):
        connection.close()


def close_idle() -> None:
    """Closes this thread's connections, unless a transaction or a cursor, as of `.iterator()`, needs them."""
    for connection, cursors in list(_thread.connections.items()):
        if connection.autocommit and not connection.in_atomic_block and not cursors.alive:
            connection.close()


def has_thread() -> bool:
    """Whether this async handler has run sync code, such as the ORM, on the thread that it gets for that."""
    context = SyncToAsync.thread_sensitive_context.get(None)
    return context is not None and context in SyncToAsync.context_to_thread_executor


async def give_back(face: Face) -> None:
    """Frees the running handler's idle connections. They reopen on the next query."""
    if face.blocking or has_thread():
        await face.sync(close_idle)

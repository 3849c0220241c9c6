"""Calls a user's function, `def` or `async def`, through either face."""

import inspect
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.db import connections

from ..conf import settings
from ..space.faces import Face
from . import transactions
from .lease import Hold
from .take import running


async def invoke(face: Face, call: partial[Any]) -> Any:
    """The running take keeps its lease meanwhile."""
    take = running.get()
    with Hold(take.lease, settings().tools.function_timeout) if take else nullcontext():
        if face.blocking or iscoroutinefunction(call.func):
            result = call()
        elif await transactions.tied_to_thread(face):
            result = await face.sync(_for_a_future, call)
        else:
            on_a_thread = sync_to_async(
                closing_connections, thread_sensitive=False, executor=_pool(os.getpid())
            )
            result = await on_a_thread(call)
        # A plain decorator hides that a function is async.
        if not inspect.isawaitable(result):
            return result
        return async_to_sync(_awaited)(result) if face.blocking else await result


def closing_connections(function: Callable[..., Any], /, *args: Any) -> Any:
    """Calls `function` on a borrowed thread, which must keep no database connection."""
    try:
        return _for_a_future(function, *args)
    finally:
        connections.close_all()


def _for_a_future(function: Callable[..., Any], /, *args: Any) -> Any:
    try:
        return function(*args)
    except StopIteration as error:  # A future refuses to carry it, and would be awaited for ever.
        raise RuntimeError(f"it raised {error!r}") from error


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


@lru_cache(maxsize=1)
def _pool(pid: int) -> ThreadPoolExecutor:
    # The loop's own executor has a handful of threads, and resolves host names with them.
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="agentspaces-tool")

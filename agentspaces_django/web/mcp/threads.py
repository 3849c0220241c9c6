"""Runs what may block, such as a cache or a project's validators, away from the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from ..api.states import release_connections

T = TypeVar("T")


async def off_loop(function: Callable[..., T], *args: Any) -> T:
    def call() -> T:
        try:
            return function(*args)
        finally:
            release_connections()

    # With the request's context, as from sync_to_async, Django would make a new cache client each time.
    return await asyncio.get_running_loop().run_in_executor(None, call)

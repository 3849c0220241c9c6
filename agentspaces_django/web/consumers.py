"""Streams a task's events to a WebSocket. It tails the task's log, so it needs no channel layer."""

import asyncio
import logging
from contextlib import aclosing, suppress
from urllib.parse import parse_qsl

from pydantic_core import to_json

from ..exceptions import EntryRejected, InvalidInput, RedisUnavailable, TaskLost
from ..group import connect
from ..space.envelope import Header
from ..space.faces import AWAITING
from ..tasks.following import follow, read_cursor
from ..tasks.outcomes import header_of
from ..tasks.task import Task
from . import access
from .sockets import BAD_REQUEST, FORBIDDEN, NORMAL, NOT_FOUND, SERVER_ERROR, UNAVAILABLE, Socket, ask

logger = logging.getLogger(__name__)

# A socket whose user logs out or loses access closes within this many seconds.
ACCESS_INTERVAL = 10.0


class TaskConsumer(Socket):
    async def connect(self) -> None:
        self._headers = self.trusted_headers()
        self._user = await ask(access.authenticate, self._headers)
        if not self._user:
            await self.close(FORBIDDEN)
            return
        try:
            task = await header_of(await connect(AWAITING), Task(self.scope["url_route"]["kwargs"]["id"]).id)
        except (InvalidInput, TaskLost, EntryRejected):
            task = None
        except RedisUnavailable:
            await self.accept()
            await self.close(UNAVAILABLE, "The fleet is unavailable. Try again.")
            return
        # Someone else's task is refused exactly as one that does not exist.
        if task is None or not await ask(access.admits, self._user, task, "watch"):
            await self.close(NOT_FOUND)
            return
        await self.accept()
        self._serving = asyncio.create_task(self._serve(task))

    async def _may_watch(self, task: Header) -> bool:
        return bool(await ask(access.may, self._user, task, "watch"))

    async def _serve(self, task: Header) -> None:
        jobs = [asyncio.create_task(self._stream(task)), asyncio.create_task(self._guard(task))]
        try:
            done, _ = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
            code, reason = done.pop().result()
        except InvalidInput:
            code, reason = BAD_REQUEST, "after= must be the cursor of an earlier frame."
        except TaskLost:
            code, reason = NOT_FOUND, "The task no longer exists."
        except RedisUnavailable:
            code, reason = UNAVAILABLE, "The fleet is unavailable. Try again."
        except OSError:
            return  # The client has gone.
        except Exception:
            logger.exception("Could not stream task %s", task.id)
            code, reason = SERVER_ERROR, "The task's events could not be read."
        finally:
            for job in jobs:
                job.cancel()
        with suppress(OSError):
            await self.close(code, reason)

    async def _stream(self, task: Header) -> tuple[int, str]:
        query = dict(parse_qsl(self.scope["query_string"].decode("latin-1")))
        children = query.get("children", "").lower() in ("1", "true", "yes")
        after = read_cursor(query.get("after"))
        async with aclosing(
            follow(AWAITING, task.id, after, children=children, visible=self._may_watch)
        ) as events:
            async for event in events:
                await self.send(to_json(event, inf_nan_mode="strings").decode())
        return NORMAL, ""

    async def _guard(self, task: Header) -> tuple[int, str]:
        while True:
            await asyncio.sleep(ACCESS_INTERVAL)
            user = await ask(access.authenticate, self._headers)
            if not user or not await ask(access.may, user, task, "watch"):
                return FORBIDDEN, "You no longer have access to this task."
            self._user = user  # Children are judged by the user's rights as they are now.

"""The way from one worker to Redis, which can be cut and can lose replies."""

import asyncio
import threading
import time
from contextlib import suppress
from random import Random
from typing import Self

import uvloop

LOSS = 0.3  # The share of replies that are lost, while any are.
SILENT = 0.1  # The share of those whose connection stays open, so that the caller has to time out.


class Proxy:
    def __init__(self, redis_port: int, random: Random) -> None:
        self.replies_lost = 0
        self._redis_port = redis_port
        self._random = random
        self._cut_until = self._lossy_until = 0.0
        self._open: set[asyncio.StreamWriter] = set()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.port: int = self._server.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *exception: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def cut(self, duration: float) -> None:
        """Drops every connection, and new ones for `duration`."""
        self._cut_until = time.monotonic() + duration
        self._loop.call_soon_threadsafe(self._drop_all)

    def lose_replies(self, duration: float) -> None:
        """Scripts still reach Redis and run, but some of their replies do not come back."""
        self._lossy_until = time.monotonic() + duration

    def _drop_all(self) -> None:
        for writer in self._open:
            writer.transport.abort()

    async def _close(self) -> None:
        self._server.close()
        self._drop_all()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        try:
            replies, redis = await asyncio.open_connection("127.0.0.1", self._redis_port)
        except OSError:
            client.close()
            return
        runs_scripts = silent = False

        async def forward_requests() -> None:
            nonlocal runs_scripts
            while data := await requests.read(1 << 16):
                runs_scripts = runs_scripts or b"EVALSHA" in data[:32]
                redis.write(data)

        async def forward_replies() -> None:
            nonlocal silent
            while data := await replies.read(1 << 16):
                if runs_scripts and time.monotonic() < self._lossy_until and self._random.random() < LOSS:
                    self.replies_lost += 1
                    if not (silent := self._random.random() < SILENT):
                        return
                if not silent:
                    client.write(data)

        if time.monotonic() >= self._cut_until:
            self._open |= {client, redis}
            pumps = [asyncio.create_task(forward_requests()), asyncio.create_task(forward_replies())]
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            for pump in pumps:
                pump.cancel()
            await asyncio.gather(*pumps, return_exceptions=True)
            self._open -= {client, redis}
        for writer in (client, redis):
            with suppress(OSError):
                writer.close()

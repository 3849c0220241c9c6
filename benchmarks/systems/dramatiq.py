"""Dramatiq, on its Redis broker and result backend."""

import os
from collections.abc import Sequence
from typing import Any

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from benchmarks import work

from . import PATIENCE, BaseClient

# By default the library refuses past 100 connections, and cuts a blocking read off after 5 s.
_client = redis.Redis.from_url(os.environ["REDIS_URL"], max_connections=2000, socket_timeout=None)
_backend = RedisBackend(client=_client)
broker = RedisBroker(client=_client)
broker.add_middleware(Results(backend=_backend, store_results=True))
dramatiq.set_broker(broker)
_actors = {each.__name__: dramatiq.actor(each) for each in (work.echo, work.wait, work.stall)}


class Client(BaseClient):
    async def submit(self, kind: str, number: int, text: str) -> Any:
        return _actors[kind].send(number, text)

    async def results(self, handles: Sequence[Any]) -> list[Any]:
        return [_backend.get_result(each, block=True, timeout=PATIENCE * 1000) for each in handles]

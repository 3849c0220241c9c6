"""Plain Celery, tuned for many short tasks as its optimising guide advises."""

import os
from collections.abc import Sequence
from typing import Any

from celery import Celery

from benchmarks import work

from . import BATCH_POLL, PATIENCE, BaseClient

app = Celery("plain", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.update(
    task_acks_late=True,
    task_default_queue="plain",
    result_backend_thread_safe=True,  # Or each greenlet makes a backend and a connection of its own.
    # The library's own pools refuse past 100 connections, and a gevent worker has more greenlets.
    redis_max_connections=2000,
    broker_transport_options={"max_connections": 2000},
)
for each in (work.echo, work.wait, work.stall):
    app.task(name=each.__name__)(each)


class Client(BaseClient):
    async def submit(self, kind: str, number: int, text: str) -> str:
        return app.tasks[kind].delay(number, text).id

    async def submit_many(self, kind: str, numbers: Sequence[int], text: str) -> list[str]:
        send = app.tasks[kind].apply_async
        with app.producer_or_acquire() as producer:
            return [send((number, text), producer=producer).id for number in numbers]

    async def results(self, handles: Sequence[str]) -> list[Any]:
        found = dict(app.backend.get_many(handles, timeout=PATIENCE, interval=BATCH_POLL))
        return [found[each]["result"] for each in handles]

    async def call(self, kind: str, number: int, text: str) -> Any:
        return app.tasks[kind].delay(number, text).get(timeout=PATIENCE)

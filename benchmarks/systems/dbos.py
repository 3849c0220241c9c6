"""DBOS on PostgreSQL. As a program it is the worker, given its concurrency and its polling interval."""

import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

import sqlalchemy
from dbos import DBOS, DBOSClient

from benchmarks import work

from . import BATCH_POLL, CALL_POLL, BaseClient

_URL, _QUEUE = os.environ["BENCH_POSTGRES"], "bench"
_CONFIG = {"name": "bench", "system_database_url": _URL, "application_version": "1", "log_level": "WARNING"}


def _declare_loops() -> None:
    from . import loop

    ask, aask, use, ause = (DBOS.step()(each) for each in (loop.ask, loop.aask, loop.use, loop.ause))

    @DBOS.workflow(name="converse")
    def converse(number: int, text: str) -> list[object]:
        messages = loop.opening(number, text)
        while calls := (reply := ask(messages)).get("tool_calls"):
            messages += [reply, *map(use, calls)]
        return work.echo(number, reply["content"])

    @DBOS.workflow(name="aconverse")
    async def aconverse(number: int, text: str) -> list[object]:
        messages = loop.opening(number, text)
        while calls := (reply := await aask(messages)).get("tool_calls"):
            messages += [reply, *[await ause(call) for call in calls]]
        return work.echo(number, reply["content"])


async def aecho(number: int, text: str) -> list[object]:
    return work.echo(number, text)


def _serve(kind: str, concurrency: str, poll: str) -> None:
    if "converse" in kind:  # Or the SDK would count towards the memory of other workers.
        _declare_loops()
    plain = {"echo": work.echo, "aecho": aecho, "wait": work.wait, "await": work.await_, "stall": work.stall}
    for name, function in plain.items():
        DBOS.workflow(name=name)(function)
    # Workers that share an id recover each other's work as they start.
    DBOS(config=_CONFIG | {"executor_id": os.environ["BENCH_WORKER"]})
    DBOS.launch()
    DBOS.register_queue(_QUEUE, worker_concurrency=int(concurrency) or None, polling_interval_sec=float(poll))
    threading.Event().wait()


class Client(BaseClient):
    async def open(self) -> None:
        DBOS(config=_CONFIG)  # Launching it makes the tables.
        DBOS.listen_queues([])
        DBOS.launch()
        DBOS.destroy()
        self._client = DBOSClient(system_database_url=_URL)
        self._engine = sqlalchemy.create_engine(_URL.replace("postgresql:", "postgresql+psycopg:"))

    async def submit(self, kind: str, number: int, text: str) -> Any:
        return self._client.enqueue({"queue_name": _QUEUE, "workflow_name": kind}, number, text)

    async def submit_many(self, kind: str, numbers: Sequence[int], text: str) -> list[Any]:
        options, handles = {"queue_name": _QUEUE, "workflow_name": kind}, []
        # Workers can begin on one transaction while the next is written.
        for start in range(0, len(numbers), 100):
            with self._engine.begin() as connection:
                batch = numbers[start : start + 100]
                handles += [self._client.enqueue_in_transaction(connection, options, n, text) for n in batch]
        return handles

    async def results(self, handles: Sequence[Any]) -> list[Any]:
        handles[-1].get_result(polling_interval_sec=BATCH_POLL)
        ids = [each.workflow_id for each in handles]
        listed = self._client.list_workflows(workflow_ids=ids, status="SUCCESS", load_input=False)
        done = {each.workflow_id: each.output for each in listed}
        return [
            done.get(each.workflow_id) or each.get_result(polling_interval_sec=BATCH_POLL) for each in handles
        ]

    async def call(self, kind: str, number: int, text: str) -> Any:
        return (await self.submit(kind, number, text)).get_result(polling_interval_sec=CALL_POLL)


if __name__ == "__main__":
    _serve(*sys.argv[1:])

"""A process that was out of touch may not have heard that it lost a take."""

import msgpack
import pytest
from pydantic import BaseModel

from agentspaces_django import agent, fleet, signals, take
from agentspaces_django.group import connect
from agentspaces_django.runtime import slots
from agentspaces_django.space.faces import BLOCKING, block
from tests.support import until


class Errand(BaseModel):
    pass


class Favour(BaseModel):
    pass


@pytest.mark.parametrize("is_async", [False, True])
def test_a_take_that_was_lost_during_a_wait_starts_no_further_step(run, shared_redis, monkeypatch, is_async):
    monkeypatch.setattr(slots, "LONG_WAIT", 0)
    steps, lost = [], []

    def pay():
        steps.append("paid")

    @agent
    class Blocking:
        @take
        def work(self, errand: Errand) -> None:
            fleet.call(Favour(), space="work")
            fleet.step(pay)

    @agent
    class Awaiting:
        @take
        async def work(self, errand: Errand) -> None:
            await fleet.acall(Favour(), space="work")
            await fleet.astep(pay)

    def on_lost(take, **kwargs):
        lost.append(take.id)

    signals.take_lost.connect(on_lost)
    run(Awaiting if is_async else Blocking)
    task = fleet.submit(Errand())
    favour = fleet.space("work").take(Favour, timeout=20)

    # Another holder has it now, and the note that said so did not arrive.
    key = f"{block(connect(BLOCKING)).link.address.prefix}r:{task.id}"
    record = msgpack.unpackb(shared_redis.client.get(key))
    shared_redis.client.set(key, msgpack.packb(record | {"token": "another"}))
    favour.complete()

    until(lambda: task.id in lost)
    assert steps == []

import asyncio
from contextlib import ExitStack

import pytest
from pydantic import BaseModel

from agentspaces_django import agent, fleet, signals, take


class Errand(BaseModel):
    pass


@pytest.fixture(params=["chat", "achat"])
def chat(request):
    """Each face of the tool loop, called the same way."""
    if request.param == "chat":
        return fleet.chat
    return lambda *args, **options: asyncio.run(fleet.achat(*args, **options))


@pytest.fixture
def in_handler(run):
    """Submits a task whose handler gives `work()`, and is async if that is."""

    def in_handler(work, **options):
        if asyncio.iscoroutinefunction(work):

            async def handle(self, errand: Errand):
                return await work()
        else:

            def handle(self, errand: Errand):
                return work()

        run(agent(type("Runner", (), {"handle": take(result_space=None, **options)(handle)})))
        return fleet.submit(Errand())

    return in_handler


@pytest.fixture
def heard():
    """The model-call signals, as (name, call), in order."""
    found = []
    with ExitStack() as stack:
        for name in ("started", "progressed", "finished"):

            def receive(call, name=name, **kwargs):
                found.append((name, call))

            signal = getattr(signals, f"model_call_{name}")
            signal.connect(receive, weak=False)
            stack.callback(signal.disconnect, receive)
        yield found

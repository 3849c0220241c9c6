"""Calls whose worker drains, whose request is cancelled, or whose caller seems dead."""

import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take
from agentspaces_django.serving.callers import Callers
from agentspaces_django.testing import Say
from tests.serving.parts import HELLO, SERVED, live_servers, stored
from tests.support import until

pytestmark = SERVED


class Letter(BaseModel):
    pass


@pytest.mark.parametrize(("routing", "noticed"), [("model", True), ("model", False), ("price", True)])
def test_a_task_finishes_its_calls_while_the_only_server_drains(serve, model, routing, noticed):
    started, draining = threading.Event(), threading.Event()

    @agent
    class Scribe:
        @take(attempts=1, concurrency=1)
        def write(self, letter: Letter) -> list:
            started.set()
            draining.wait(20)
            return [fleet.chat("Begin").text, fleet.chat("End", stream=True).text]

    worker = serve(Scribe, ROUTING=routing, client={"TIMEOUT": 10})
    model.reply("Dear Ada", "Yours truly")
    task = fleet.submit(Letter())
    assert started.wait(20)
    worker.drain(30)
    if noticed:
        until(lambda: not live_servers())
    draining.set()

    assert task.result(20) == ["Dear Ada", "Yours truly"]
    assert len(model.requests) == fleet.usage(tree=task).calls == 2
    assert not stored("children:")[1]


def test_a_request_that_an_operator_cancels_is_not_sent_again(serve, model):
    serve()
    model.reply(Say("Late", delay=60), "Again")
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(fleet.openai().chat.completions.create, **HELLO)
        until(lambda: model.requests)
        fleet.task(stored("r:")[1][0].decode().rpartition(":")[2]).cancel()
        with pytest.raises(openai.APIStatusError, match="was cancelled"):
            call.result(20)

    until(lambda: model.abandoned)
    assert len(model.requests) == 1


def test_a_caller_that_only_seemed_dead_is_answered(client, model, monkeypatch):
    async def missing(self, store):
        return set(self.waiting.values()) if len(model.requests) == 1 and not model.abandoned else set()

    monkeypatch.setattr(Callers, "_missing", missing)
    model.reply(Say("Late", delay=60), "Again")

    assert client.chat.completions.create(**HELLO).choices[0].message.content == "Again"

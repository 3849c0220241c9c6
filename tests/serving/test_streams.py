"""Streams: how they are cut into chunks, how they are stopped, and what follows when their server stops."""

import asyncio

import openai
import pytest
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take
from agentspaces_django.exceptions import StreamRestarted
from agentspaces_django.serving.sent import Sent
from agentspaces_django.testing import HttpError, Say
from tests.serving.parts import ENDLESS, HELLO, SERVED, first_word, stored, text_in
from tests.support import text_of, until

pytestmark = SERVED


class Story(BaseModel):
    pass


class Teller:
    @take(result_space=None)
    def tell(self, story: Story) -> str:
        return fleet.chat("Tell", stream=True).text


def chunk_count():
    connection, [key] = stored("chunks:")
    return connection.hlen(key) - 1


def test_the_first_token_goes_at_once_and_the_rest_as_the_policy_says(serve, model):
    serve(CHUNKING_POLICY="tests.serving.parts.AllAtTheEnd")
    model.reply(Say("One two three four five", token_delay=0.05))
    stream = fleet.openai().chat.completions.create(**HELLO, stream=True)

    assert (first_word(stream), text_in(stream)) == ("One", " two three four five")
    assert chunk_count() == 3  # The role, the first token, and the rest.


@pytest.mark.parametrize(
    "limit", [{"CHUNK_INTERVAL": "1h", "CHUNK_MAX_DELTAS": 5}, {"CHUNK_MAX_DELTAS": 9999}]
)
def test_a_chunk_goes_when_it_is_full_or_old(serve, model, limit):
    serve(**limit)
    model.reply(ENDLESS)
    with fleet.openai().chat.completions.create(**HELLO, stream=True) as stream:
        for _ in range(17):
            next(stream)
        assert chunk_count() < 12


def test_closing_a_stream_stops_the_provider(client, model):
    async def read_a_little():
        async with await fleet.async_openai().chat.completions.create(**HELLO, stream=True) as stream:
            await anext(stream)

    model.reply(ENDLESS, ENDLESS)
    with client.chat.completions.create(**HELLO, stream=True) as stream:
        first_word(stream)
    asyncio.run(read_a_little())

    until(lambda: len(model.abandoned) == 2, 5)


def test_cancelling_a_task_stops_its_call(serve, model):
    serve(agent(Teller))
    model.reply(Say("Late", delay=60))
    task = fleet.submit(Story())
    until(lambda: model.requests)

    task.cancel()
    until(lambda: model.abandoned, 5)


def test_lost_wake_ups_lose_no_text(client, model, monkeypatch):
    hear = Sent._hear_chunk
    monkeypatch.setattr(
        Sent, "_hear_chunk", lambda self, note: note and note[0] % 3 == 1 and hear(self, note)
    )
    model.reply(say := Say(" ".join(map(str, range(200))), token_delay=0.001))

    assert text_in(client.chat.completions.create(**HELLO, stream=True)) == say.text


def test_a_provider_that_breaks_off_is_an_error(client, model):
    model.reply(Say("The tide is high", break_after=3))
    stream = client.chat.completions.create(**HELLO, stream=True)

    assert first_word(stream) == "The"
    with pytest.raises(openai.APIError, match="connection to the provider"):
        list(stream)


@pytest.fixture
def interrupted(serve, run, model):
    """A stream that has given its first word, and whose server then made way for another."""

    def interrupted(then, **stream):
        worker = serve(client={"STREAM": stream})
        model.reply(ENDLESS)
        model.script = lambda _: then
        chunks = fleet.openai().chat.completions.create(**HELLO, stream=True)
        assert first_word(chunks) == "and"
        worker.drain(0), worker.join()
        run()
        return chunks

    return interrupted


def test_by_default_a_broken_stream_raises_with_the_text_so_far(interrupted):
    seen = []
    with pytest.raises(StreamRestarted) as caught:
        seen.extend(interrupted("Unseen"))
    assert caught.value.partial == "and" + text_in(seen)


def test_a_policy_can_continue_the_text(interrupted, model):
    text = "and" + text_in(interrupted(" the end", RESTART_POLICY="tests.serving.parts.Continue"))
    assert text == model.requests[-1]["messages"][-1]["content"] + " the end"


def test_a_restart_that_the_provider_refuses_is_an_error(interrupted):
    with pytest.raises(openai.APIError, match="Not again"):
        list(interrupted(HttpError(400, "Not again"), ON_RESTART="restart"))


def test_after_a_restart_a_task_and_its_watchers_have_only_the_new_text(serve, model):
    serve(agent(Teller), client={"STREAM": {"ON_RESTART": "restart"}})
    model.reply(ENDLESS, "Once more")
    task = fleet.submit(Story())
    next(event for event in task.events(timeout=20) if event.type == "token")

    fleet.task(stored("chunks:")[1][0].decode().rpartition(":")[2]).cancel()

    assert task.result(20) == text_of(task.events(timeout=20)) == "Once more"

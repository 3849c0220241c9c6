"""Each task of `benchmarks.work`, as an `async def` and as a `def` handler. Only `concurrency` is set."""

import asyncio
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import BaseModel, create_model

from agentspaces_django import agent, current_take, fleet, take
from benchmarks import work


class Job(BaseModel):
    number: int
    text: str


@cache
def job(name: str) -> type[Job]:
    """The entry type that the agent of this name takes."""
    return create_model(f"Job_{name}", __base__=Job)


def declare(name: str, function: Callable[[int, str], Any], **options: Any) -> None:
    """Declares an agent whose one handler runs `function`."""

    def blocking(self: object, entry: job(name)) -> list[object]:
        return function(entry.number, entry.text)

    async def awaiting(self: object, entry: job(name)) -> list[object]:
        return await function(entry.number, entry.text)

    handler = awaiting if asyncio.iscoroutinefunction(function) else blocking
    agent(name=name)(type(name, (), {"__module__": __name__, handler.__name__: take(**options)(handler)}))


async def aecho(number: int, text: str) -> list[object]:
    return work.echo(number, text)


async def lookup(key: str) -> str:
    """The value of a key."""
    return work.lookup(key)


def converse(number: int, text: str) -> list[object]:
    return work.echo(number, fleet.chat(work.question(number, text), tools=[work.lookup]).text)


async def aconverse(number: int, text: str) -> list[object]:
    return work.echo(number, (await fleet.achat(work.question(number, text), tools=[lookup])).text)


def stream(count: int, gate: str) -> list[object]:
    tokens, held, began = work.tokens(count), current_take(), work.pass_gate(gate)
    for token in tokens:
        held.emit_token(token)
    return [count, gate, began]


async def astream(count: int, gate: str) -> list[object]:
    tokens, held = work.tokens(count), current_take()
    began = await asyncio.to_thread(work.pass_gate, gate)
    for token in tokens:
        held.emit_token(token)
        await asyncio.sleep(0)  # As reading a model's stream does.
    return [count, gate, began]


declare("echo", work.echo)
declare("aecho", aecho, concurrency=200)
declare("wait", work.wait, concurrency=1000)
declare("await", work.await_, concurrency=10_000)
declare("stall", work.stall)
declare("astall", work.astall)
declare("converse", converse, concurrency=work.AGENTS_AT_ONCE)
declare("aconverse", aconverse, concurrency=work.AGENTS_AT_ONCE)
declare("stream", stream)
declare("astream", astream)

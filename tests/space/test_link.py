import asyncio
import os

from agentspaces_django.group import connect
from agentspaces_django.space.address import Address
from agentspaces_django.space.faces import AWAITING, BLOCKING, block
from agentspaces_django.space.hub import hub
from agentspaces_django.space.link import LINGER
from agentspaces_django.space.pipe import Pipe, pack_command
from tests.support import until

TELL = "tell", {"processes": [">told"], "bell": ""}


def on_hub(work):
    return asyncio.run_coroutine_threadsafe(work, hub().loop)


def awaiting_link():
    block(connect(BLOCKING))
    return on_hub(connect(AWAITING)).result(10).link


def test_a_lingering_call_is_repeated_only_once_the_first_can_no_longer_run(shared_redis, monkeypatch):
    link, connection, held_open = awaiting_link(), Address.async_connection, []
    on_hub(link.call("tell", {"processes": []})).result(10)

    async def slowly(address):
        await asyncio.sleep(LINGER + 0.2)
        return await connection(address)

    async def break_unnoticed():
        calling = asyncio.ensure_future(link.call_when_woken(">quiet", *TELL))
        while not (pipes := [each for each in link._lingering if each.socket]):
            await asyncio.sleep(0.005)
        held_open.append(os.dup(pipes[0].socket))  # As a forked child would hold it.
        pipes[0].close()
        await calling

    monkeypatch.setattr(Address, "async_connection", slowly)
    on_hub(break_unnoticed()).result(10)
    runs = shared_redis.client.llen(link.address.mailbox(">told"))
    os.close(*held_open)
    assert runs == 2


def test_a_lingering_call_loads_a_script_that_redis_has_forgotten(shared_redis):
    link = awaiting_link()
    shared_redis.client.script_flush()
    assert on_hub(link.call_when_woken(">quiet", *TELL)).result(10) == 1
    assert shared_redis.client.llen(link.address.mailbox(">told")) == 1


def test_a_pipe_that_is_closed_as_it_connects_sends_nothing_and_hangs_up(shared_redis, monkeypatch):
    address, connection, writers = awaiting_link().address, Address.async_connection, []

    async def close_while_connecting():
        async def deaf_to_cancellation(address):
            made = await connection(address)
            writers.append(made._writer)
            pipe.close()
            return made

        monkeypatch.setattr(Address, "async_connection", deaf_to_cancellation)
        pipe = Pipe(address)
        pipe.send(pack_command(("SET", f"{address.prefix}late", "")), None)

    on_hub(close_while_connecting()).result(10)
    until(lambda: writers and writers[0].is_closing())
    assert not shared_redis.client.exists(f"{address.prefix}late")

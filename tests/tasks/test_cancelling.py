"""Cancellation reaches every descendant, and the provider."""

import asyncio
import threading

import pytest
from django.db import transaction
from pydantic import BaseModel

from agentspaces_django import agent, current_take, fleet, signals, take
from agentspaces_django.exceptions import LeaseLost, RedisUnavailable, TaskCancelled
from agentspaces_django.group import connect
from agentspaces_django.runtime import outbox
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.space.lanes import Lane
from agentspaces_django.testing import Call, Say
from tests.support import until


class Branch(BaseModel):
    depth: int = 0
    leaves: int = 0


class Leaf(BaseModel):
    """No agent takes these."""


class Ask(BaseModel):
    text: str


def states(tasks):
    return {task.status() for task in tasks}


@pytest.fixture
def tree(run):
    """Grows a line of waiting tasks, each with its leaves, and gives them all, the root first."""
    tasks, ended = [], []

    @agent
    class Grower:
        @take
        def grow(self, branch: Branch):
            leaves = fleet.submit_many([Leaf()] * branch.leaves, space="work")
            tasks.extend([fleet.task(current_take().id), *leaves])
            try:
                if branch.depth:
                    fleet.call(Branch(depth=branch.depth - 1, leaves=branch.leaves))
                fleet.gather(leaves)
            finally:
                ended.append(branch.depth)

    def tree(depth, leaves):
        run(Grower)
        fleet.submit(Branch(depth=depth, leaves=leaves))
        until(lambda: len(tasks) == (depth + 1) * (leaves + 1))
        return tasks

    tree.ended = ended
    return tree


@pytest.mark.parametrize(("depth", "leaves"), [(7, 1), (1, 450)])
def test_the_whole_tree_is_cancelled_when_cancel_returns(tree, shared_redis, settings, depth, leaves):
    root, *rest = tree(depth, leaves)

    assert root.cancel()

    assert states([root, *rest]) == {"cancelled"}
    until(lambda: len(tree.ended) == depth + 1)
    assert [each.type for each in root.events(children=True, timeout=20)].count("cancelled") == len(rest) + 1
    keys = [key.decode() for key in shared_redis.client.keys(f"*{{*{settings.AGENTSPACES['GROUP']}}}*")]
    assert keys and not [key for key in keys if "doomed" in key or "children" in key or ":j:" in key]


def test_heartbeats_finish_for_a_caller_that_died(tree):
    root, *rest = tree(1, 450)
    store = block(connect(BLOCKING))

    assert block(store.link.call("cancel", {"id": root.id, "keep": store.keep})) == [1, 1]

    until(lambda: states(rest) == {"cancelled"})


def test_cancelling_a_child_spares_the_rest(tree):
    root, leaf, child, its_leaf = tree(1, 1)

    child.cancel()

    assert (its_leaf.status(), leaf.status()) == ("cancelled", "queued")
    assert root.status() != "cancelled"


def test_a_finished_task_takes_its_chained_stages_and_their_children_along(run):
    leaves = []

    @agent
    class Chain:
        @take
        def first(self, ask: Ask) -> Branch:
            return Branch()

        @take
        def second(self, branch: Branch):
            leaves.extend([fleet.task(current_take().id), fleet.submit(Leaf(), space="work")])
            leaves[1].result()

    run(Chain)
    task = fleet.submit(Ask(text=""))
    until(lambda: leaves)

    assert not task.cancel()

    assert (task.result(), states(leaves)) == (Branch(), {"cancelled"})


@pytest.mark.parametrize("parent", ["running", "done"])
def test_a_child_that_arrives_late_from_the_outbox_is_cancelled(run, monkeypatch, parent):
    leaves, send, cancelled = [], outbox._send, threading.Event()

    def unless_cut_off(rows, **options):
        if not cancelled.is_set():
            raise RedisUnavailable("Cut off")
        send(rows, **options)

    @agent
    class Parent:
        @take
        def submit(self, branch: Branch):
            with transaction.atomic():
                leaf = fleet.submit(Leaf(), space="work")
            leaves.append(leaf)
            if parent == "running":
                leaf.result()

    monkeypatch.setattr(outbox, "_send", unless_cut_off)
    monkeypatch.setattr(outbox, "OVERDUE", outbox.OVERDUE * 0)
    run(Parent)
    task = fleet.submit(Branch())
    until(lambda: leaves and task.status() == parent)

    task.cancel()
    cancelled.set()
    outbox.relay()

    assert states(leaves) == {"cancelled"}


def request(text, stream):
    return {"model": "scripted", "messages": [{"role": "user", "content": text}], "stream": stream}


def chat(text, stream):
    fleet.chat(text, stream=stream)


def raw(text, stream):
    list(fleet.openai().chat.completions.create(**request(text, stream)))


async def achat(text, stream):
    await fleet.achat(text, stream=stream)


async def araw(text, stream):
    reply = await fleet.async_openai().chat.completions.create(**request(text, stream))
    if stream:
        async for _ in reply:
            pass


def asker(how, own_loop, stream, ended):
    """Its first call leaves a connection for the second to use."""

    async def twice(text):
        try:
            await how("warm", False)
            await how(text, stream)
        except BaseException as error:
            ended.append(error)
            raise

    @agent
    class Asker:
        if asyncio.iscoroutinefunction(how) and not own_loop:

            @take
            async def ask(self, ask: Ask):
                await twice(ask.text)

        else:

            @take
            def ask(self, ask: Ask):
                if own_loop:
                    return asyncio.run(twice(ask.text))
                try:
                    how("warm", False)
                    return how(ask.text, stream)
                except BaseException as error:
                    ended.append(error)
                    raise

    return Asker


@pytest.mark.parametrize("stream", [False, True], ids=["before the first byte", "mid-stream"])
@pytest.mark.parametrize(
    ("how", "own_loop"),
    [(chat, False), (raw, False), (achat, False), (araw, False), (achat, True), (araw, True)],
)
def test_the_provider_is_hung_up_on_and_other_calls_carry_on(run, model, how, own_loop, stream):
    ended, gate, heard = [], threading.Event(), threading.Event()

    def script(request):
        text = request["messages"][-1]["content"]
        if text == "doomed":
            return Say("Never ending", token_delay=60) if stream else Say("Too late", delay=60)
        if text == "other":
            gate.wait(30)
        return "Fine"

    def hear(call, **kwargs):
        if call.body["messages"][-1]["content"] == "doomed":
            heard.set()

    def asked():
        return sorted(each["messages"][-1]["content"] for each in model.requests)

    model.script = script
    signals.model_call_progressed.connect(hear)
    run(asker(how, own_loop, stream, ended))
    doomed, other = fleet.submit_many([Ask(text="doomed"), Ask(text="other")])
    until(lambda: len(asked()) == 4 and (heard.is_set() or not stream))

    doomed.cancel()

    until(lambda: model.abandoned and ended, timeout=3)
    gate.set()
    other.result(20)
    fleet.call(Ask(text="after"), timeout=20)
    assert [type(each) in (LeaseLost, asyncio.CancelledError) for each in ended] == [True]
    assert asked() == ["after", "doomed", "other", "warm", "warm", "warm"]
    assert len(model.abandoned) == 1


def test_a_childs_model_call_is_hung_up_on(run, model):
    @agent
    class Boss:
        @take
        async def lead(self, branch: Branch):
            await fleet.achat("Delegate", tools=fleet.tools())

    @agent
    class Hand:
        @take
        def work(self, ask: Ask):
            fleet.chat(ask.text)

    run(Boss, Hand)
    model.reply(Call("fleet_hand", {"text": "Work"}), Say("Too late", delay=60))
    task = fleet.submit(Branch())
    until(lambda: len(model.requests) == 2)

    task.cancel()

    until(lambda: model.abandoned == model.requests[1:], timeout=3)
    with pytest.raises(TaskCancelled):
        task.result()


def test_a_cancellation_that_overtakes_its_claim_still_frees_the_slot(run, monkeypatch):
    class Errand(BaseModel):
        endless: bool = False

    @agent
    class Runner:
        @take(concurrency=1)
        async def go(self, errand: Errand) -> str:
            if errand.endless:
                await asyncio.Event().wait()
            return "done"

    open_entry = Lane.open

    async def cancel_first(lane, store, claim):
        opened = await open_entry(lane, store, claim)
        if b"true" in opened.payload:
            heard = asyncio.Event()
            store.listener.on("lost", lambda note: note and heard.set())
            await store.cancel(claim.id)
            await heard.wait()
        return opened

    monkeypatch.setattr(Lane, "open", cancel_first)
    run(Runner)
    endless = fleet.submit(Errand(endless=True))
    until(lambda: endless.status() == "cancelled")
    assert fleet.call(Errand(), 10) == "done"

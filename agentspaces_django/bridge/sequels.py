"""A sequel is a Celery message that is sent when a fleet task ends, however it ends.

It waits in Redis, where no process holds it. Once its task has ended it becomes a task of the fleet's own
agent `celery`, and so has leases, retries and dead letters like any other.
"""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from celery import current_app
from celery.canvas import Signature
from kombu import serialization

from .. import signals
from ..agents.declarations import Declaration
from ..agents.handlers import Handler, Site
from ..agents.registry import Agent
from ..conf import settings
from ..coordination.feeds import DeliveryLane, placements
from ..exceptions import RedisUnavailable
from ..group import Group, connect, prepare
from ..space.drafts import Draft
from ..space.entries import entry_type
from ..space.envelope import Header, new_id
from ..space.faces import Face
from ..space.hub import hub
from ..space.store import Store

NAME = "celery"

# With the longest backoff, these outlast a broker that is down for about 12 hours.
ATTEMPTS = 1000

# A bell stays armed this long. The sequels of longer tasks are found by housekeeping.
LISTEN_FOR = 120.0
PAGES_A_TURN = 20


@dataclass
class Sequel:
    """A signature, in the serializer that Celery would send it with."""

    __entry_type__ = "agentspaces.Sequel"

    content_type: str
    encoding: str
    body: str


class Sender:
    """Carries on the Celery workflows whose fleet calls have ended."""

    def send(self, sequel: Sequel) -> None:
        """Sends the message to Celery's broker."""
        accept = serialization.prepare_accept_content(current_app.conf.accept_content)
        said = serialization.loads(
            b64decode(sequel.body), sequel.content_type, sequel.encoding, accept=accept
        )
        current_app.signature(said).apply_async()


@cache
def _handler(peer: str, space: str) -> Handler:
    site, takes = Site(Sender, f"{peer}/{NAME}", "send"), entry_type(Sequel)
    said = Declaration(space=space, attempts=ATTEMPTS, result_space=None, concurrency=4, lease="2m")
    # A message can name any Celery task, so this lane takes only what its own peer wrote for it.
    return site.build(Handler, said, takes, site.lane(said, takes, DeliveryLane, kind="notify"))


def _sending() -> Handler:
    return _handler(settings().peer, settings().bridge.space)


def agents() -> list[Agent]:
    return [Agent(Sender, NAME, Sender.__doc__ or "", [_sending()], built_in=True, instance=Sender())]


async def leave(face: Face, task: Header, signature: Signature[Any]) -> None:
    """Has `signature` sent when `task` has ended, which it may have already."""
    store, handler = await connect(face), _sending()
    content_type, encoding, body = serialization.dumps(dict(signature), signature.type.serializer)
    sequel = Sequel(
        content_type, encoding, b64encode(body.encode() if isinstance(body, str) else body).decode()
    )
    lane = handler.lane
    header = Header(new_id(), lane.space, lane.type, {}, lane=lane.name, trace=task.trace)
    [entry] = await placements(store, [Draft(header, handler.input.encode(sequel), owed=True)])
    # By Celery's id, so that a message which is delivered twice leaves one.
    name = store.keyring.digest(b"sequel", signature.options["task_id"].encode())
    await store.link.call("sequel_leave", {"name": name, "task": task.id, "entry": entry})
    hub().soon(hub().spawn, _listen((await prepare(face)).awaiting, name, task.id))


async def _release(store: Store, names: Sequence[str] = ()) -> int:
    args = {"names": names, "waiter": store.listener.process, "keep": store.keep}
    return int(await store.link.call("sequel_release", args))


async def _listen(store: Store, name: str, task_id: str) -> None:
    """Spares a short task the wait for housekeeping. Nothing depends on it."""
    rung = store.face.alarm()
    store.listener.on(bell := f"end:{task_id}", rung.set)
    try:
        with suppress(RedisUnavailable, TimeoutError):
            async with asyncio.timeout(LISTEN_FOR):
                while await _release(store, [name]) and await rung.wait(LISTEN_FOR):
                    pass
    finally:
        store.listener.off(bell, rung.set)


async def _tend(group: Group, **kwargs: Any) -> None:
    for _ in range(PAGES_A_TURN):
        if not await _release(group.awaiting):
            return


signals.chores_due.connect(_tend)

"""A Celery task that calls `group_send` for each token, and the Channels consumer that passes them on."""

import os
from typing import Any

from asgiref.sync import async_to_sync
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from channels.layers import get_channel_layer
from channels.routing import URLRouter
from django.conf import settings
from django.urls import path

from benchmarks import work

from . import celery
from .celery import app

# Unlike the core layer, the Pub/Sub one drops nothing when a reader falls behind.
_HOST = {"address": os.environ["REDIS_URL"], "socket_timeout": None, "max_connections": 2000}
_LAYER = {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [_HOST]}}
settings.configure(CHANNEL_LAYERS={"default": _LAYER})


def _frame(kind: str, data: object) -> dict[str, object]:
    return {"type": "forward", "frame": {"type": kind, "data": data}}


@app.task(name="stream", bind=True)
def stream(task: Any, count: int, gate: str) -> None:
    """As the Channels manual has it."""
    send, tokens, began = (
        async_to_sync(get_channel_layer().group_send),
        work.tokens(count),
        work.pass_gate(gate),
    )
    for token in tokens:
        send(task.request.id, _frame("token", token))
    send(task.request.id, _frame("result", [count, gate, began]))


@app.task(name="astream", bind=True)
def astream(task: Any, count: int, gate: str) -> None:
    """One event loop, and so one connection, serves all the tokens."""
    send, tokens, began = get_channel_layer().group_send, work.tokens(count), work.pass_gate(gate)

    async def run(group: str) -> None:
        for token in tokens:
            await send(group, _frame("token", token))
        await send(group, _frame("result", [count, gate, began]))

    async_to_sync(run)(task.request.id)


class Watcher(AsyncJsonWebsocketConsumer):
    async def connect(self) -> None:
        await self.channel_layer.group_add(self.scope["url_route"]["kwargs"]["id"], self.channel_name)
        await self.accept()

    async def forward(self, message: dict[str, Any]) -> None:
        await self.send_json(message["frame"])


application = URLRouter([path("agentspaces/ws/tasks/<id>/", Watcher.as_asgi())])


class Client(celery.Client):
    async def submit_watched(self, kind: str, number: int, text: str, owner: int) -> str:
        return await self.submit(kind, number, text)

"""The decisions that a project may replace, and their defaults. They run on an event loop: none may block."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ..conf import settings


@dataclass(frozen=True, slots=True)
class Asked:
    """A request, as a router sees it."""

    model: str
    path: str  # Such as /chat/completions.
    caller: str  # `peer/agent`, or `peer` for code outside handlers.
    owner: str | None
    headers: Mapping[str, str]  # The caller's `extra_headers`, by lower-case name.
    size: int  # Of its body, in bytes.
    busy: int  # How many calls this process is serving.


class ModelRequestRouter(Protocol):
    """Named by MODEL_SERVER.ROUTER."""

    def bid(self, request: Asked) -> float | None:
        """None leaves the request to other servers. When ROUTING is `price`, the lowest bid gets it."""


class ByPrice:
    def bid(self, request: Asked) -> float | None:
        return settings().model_server.prices.get(request.model, 1.0)


class StreamChunkingPolicy(Protocol):
    """Named by MODEL_SERVER.CHUNKING_POLICY. It is not asked until the first token has gone."""

    def hold(self, deltas: int, size: int) -> float:
        """How long after the last chunk to send the next, which now has so many deltas and bytes."""


class IntervalOrCount:
    def hold(self, deltas: int, size: int) -> float:
        conf = settings().model_server
        return 0 if deltas >= conf.chunk_max_deltas else conf.chunk_interval


@dataclass(frozen=True, slots=True)
class Break:
    """A stream whose server died."""

    request: dict[str, Any]
    partial: str  # The text since the start, or since the last marked restart.
    restarts: int  # So far.


@dataclass(frozen=True, slots=True)
class Restart:
    request: dict[str, Any] | None = None  # To send in place of the original, to the same model.
    marked: bool = True  # False if the new reply continues the partial one.


class StreamRestartPolicy(Protocol):
    """Named by MODEL_CLIENT.STREAM.RESTART_POLICY."""

    def recover(self, broken: Break) -> Restart | None:
        """None raises StreamRestarted."""


class FailOrRestart:
    def recover(self, broken: Break) -> Restart | None:
        return Restart() if settings().model_client.stream.on_restart == "restart" else None

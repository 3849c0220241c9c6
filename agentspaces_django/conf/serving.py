"""The sections for the model service."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..durations import seconds
from .readers import (
    class_with,
    expect,
    flag,
    identifier,
    key,
    list_of,
    matching,
    own_space,
    section,
    text,
    whole,
)

_POLICIES = "agentspaces_django.serving.policies"

_prices = expect(
    "a dict of numbers, 0 or more, by model name",
    lambda given: (
        isinstance(given, Mapping)
        and all(type(each) in (int, float) and 0 <= each < math.inf for each in given.values())
    ),
)


@dataclass(frozen=True)
class Stream:
    on_restart: str = key("fail", matching("'fail' or 'restart'", "fail|restart"))
    restart_policy: str = class_with(f"{_POLICIES}.FailOrRestart", "recover")


@dataclass(frozen=True)
class ModelClient:
    enabled: bool = key(False, flag)
    space: str = own_space("model-requests")
    model: str = key("", text)
    timeout: float = key(120.0, seconds)
    max_body: int = key(32 * 1024 * 1024, whole(1))
    stream: Stream = section(Stream)


@dataclass(frozen=True)
class ModelServer:
    enabled: bool = key(False, flag)
    space: str = own_space("model-requests")
    name: str = key("", identifier)
    models: tuple[str, ...] = key((), list_of(text))
    routing: str = key("model", matching("'model' or 'price'", "model|price"))
    prices: Mapping[str, float] = field(default_factory=dict, metadata={"read": _prices})
    lease: float = key(120.0, seconds)
    chunk_interval: float = key(0.1, lambda value, name: seconds(value, name, allow_zero=True))
    chunk_max_deltas: int = key(32, whole(1))
    chunk_lease: float = key(120.0, seconds)
    response_lease: float = key(600.0, seconds)
    concurrency: int = key(500, whole(1))
    catalog: str = class_with("agentspaces_django.serving.catalog.Configured", "models", "upstreams")
    router: str = class_with(f"{_POLICIES}.ByPrice", "bid")
    chunking_policy: str = class_with(f"{_POLICIES}.IntervalOrCount", "hold")

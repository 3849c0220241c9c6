"""The sections for the model service."""

from dataclasses import dataclass

from .readers import flag, key, own_space


@dataclass(frozen=True)
class ModelClient:
    enabled: bool = key(False, flag)
    space: str = own_space("model-requests")


@dataclass(frozen=True)
class ModelServer:
    enabled: bool = key(False, flag)
    space: str = own_space("model-requests")

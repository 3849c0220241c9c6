"""The model service: a few workers hold the providers' keys, and call models for the whole fleet."""

from ..agents.registry import Agent
from ..conf import settings


def agents() -> list[Agent]:
    if not settings().model_server.enabled:
        return []
    from .server import model_server

    return [model_server()]

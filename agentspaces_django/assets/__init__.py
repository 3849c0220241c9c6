"""Data assets: methods, querysets and the vector store, as rows that the whole fleet can fetch."""

from typing import TYPE_CHECKING

from ..conf import settings

if TYPE_CHECKING:
    from ..agents.registry import Agent


def agents() -> list["Agent"]:
    if not settings().vector_store.enabled:
        return []
    from .vectors.serving import agent

    return [agent()]

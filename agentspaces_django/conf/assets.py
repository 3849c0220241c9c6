"""The sections for data assets and the vector store."""

from dataclasses import dataclass

from ..durations import seconds
from .readers import class_with, flag, identifier, key, own_space, text, whole


@dataclass(frozen=True)
class Assets:
    timeout: float = key(30.0, seconds)
    max_rows: int = key(10_000, whole(1))
    max_bytes: int = key(4 * 2**20, whole(1000))


@dataclass(frozen=True)
class VectorStore:
    enabled: bool = key(False, flag)
    backend: str = class_with(
        "agentspaces_django.assets.vectors.embedded.EmbeddedStore", "put", "delete", "search"
    )
    space: str = own_space("data")
    asset: str = key("knowledge-base", identifier)
    description: str = key("Finds the documents that are nearest in meaning to a query.", text)
    freshness: float = key(300.0, lambda value, name: seconds(value, name, allow_zero=True))

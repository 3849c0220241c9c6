"""The sections for data assets and the vector store."""

from dataclasses import dataclass, field

from ..durations import seconds
from .readers import flag, identifier, key, matching, own_space, text, whole

_STORES = {
    "embedded": "agentspaces_django.assets.vectors.embedded.EmbeddedStore",
    "pgvector": "agentspaces_django.assets.vectors.pgvector.PgvectorStore",
}


def _store_path(value: object, name: str) -> str:
    read = matching("'embedded', 'pgvector' or the dotted path of a class", r"embedded|pgvector|\w+(\.\w+)+")
    said: str = read(value, name)
    return _STORES.get(said, said)


@dataclass(frozen=True)
class Assets:
    timeout: float = key(30.0, seconds)
    max_rows: int = key(10_000, whole(1))
    max_bytes: int = key(4 * 2**20, whole(1000))


@dataclass(frozen=True)
class VectorStore:
    enabled: bool = key(False, flag)
    backend: str = field(
        default=_STORES["embedded"],
        metadata={"read": _store_path, "methods": ("put", "delete", "search", "count", "outdated")},
    )
    database: str | None = key(None, text)
    space: str = own_space("data")
    asset: str = key("knowledge-base", identifier)
    description: str = key("Finds the documents that are nearest in meaning to a query.", text)
    freshness: float = key(300.0, lambda value, name: seconds(value, name, allow_zero=True))

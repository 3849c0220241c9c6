"""The section for the vector store."""

from dataclasses import dataclass

from .readers import flag, key, own_space


@dataclass(frozen=True)
class VectorStore:
    enabled: bool = key(False, flag)
    space: str = own_space("data")

"""The sections for finding agents and data."""

from dataclasses import dataclass, field

from ..durations import seconds
from .readers import flag, key, matching, own_space, text, whole

_EMBEDDERS = {
    "hashing": "agentspaces_django.embedding.hashing.HashingEmbedder",
    "openai": "agentspaces_django.embedding.remote.OpenAIEmbedder",
    "local": "agentspaces_django.embedding.local.LocalEmbedder",
}


def _embedder_path(value: object, name: str) -> str:
    read = matching(
        "'hashing', 'openai', 'local' or the dotted path of a class", r"hashing|openai|local|\w+(\.\w+)+"
    )
    said: str = read(value, name)
    return _EMBEDDERS.get(said, said)


@dataclass(frozen=True)
class Embedder:
    type: str = field(default=_EMBEDDERS["hashing"], metadata={"read": _embedder_path, "methods": ("embed",)})
    model: str | None = key(None, text)
    dimensions: int | None = key(None, whole(8))
    cache_size: int = key(4096, whole(0))


@dataclass(frozen=True)
class DiscoveryTools:
    agents: bool = key(False, flag)
    assets: bool = key(False, flag)
    data: bool = key(False, flag)
    data_space: str = own_space("data")
    timeout: float = key(10.0, seconds)
    max_result_chars: int = key(20_000, whole(100))
    max_tools: int = key(128, whole(2))

"""Embeddings from a provider."""

from collections.abc import Sequence
from typing import Any

from ..conf import settings


class OpenAIEmbedder:
    """It uses the provider that lists its model, as `fleet.chat` does."""

    def __init__(self) -> None:
        conf = settings().embedder
        self._model = conf.model or "text-embedding-3-small"
        self._options = {"dimensions": conf.dimensions} if conf.dimensions else {}
        self.identity = f"openai:{self._model}" + (f":{conf.dimensions}" if conf.dimensions else "")

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return _vectors(self._ask(texts, blocking=True))

    async def aembed(self, texts: Sequence[str]) -> list[list[float]]:
        return _vectors(await self._ask(texts, blocking=False))

    def _ask(self, texts: Sequence[str], *, blocking: bool) -> Any:
        from ..llm.clients import shared_client

        client = shared_client(blocking, self._model)
        return client.embeddings.create(model=self._model, input=texts, **self._options)


def _vectors(response: Any) -> list[list[float]]:
    # Some providers leave the index out.
    return [each.embedding for each in sorted(response.data, key=lambda each: each.index or 0)]

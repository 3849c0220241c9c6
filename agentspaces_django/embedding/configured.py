"""The embedder that the settings name, behind one face-generic interface."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from ..conf import extension, settings
from ..exceptions import InvalidInput, Misconfigured, ModelError
from ..runtime.invoking import invoke
from ..space.faces import Face

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"

BATCH = 64
LONGEST_QUESTION = 2000


class Embedder(Protocol):
    """Named by EMBEDDER.TYPE.

    It may also have `aembed`, for async callers, and `embed_questions`, if it treats those differently.
    """

    @property
    def identity(self) -> str:
        """Equal only for embedders whose vectors can be compared. It is the class's path if left out."""

    def embed(self, texts: Sequence[str]) -> Any:
        """One vector for each text, all of one length. It may be `async def`."""


class Embedding:
    def __init__(self, path: str) -> None:
        self.source = extension(path)
        self.identity = getattr(self.source, "identity", path)
        if not isinstance(self.identity, str) or not self.identity:
            raise Misconfigured(f"The identity of {path} must be text, such as 'my-model/2'.")
        self._length: int | None = None
        self._questions: OrderedDict[str, Vectors] = OrderedDict()
        self._lock = threading.Lock()

    async def documents(self, face: Face, texts: Sequence[str]) -> Vectors:
        """A row of length 1 for each text, or of zeros if the embedder makes nothing of it."""
        import numpy as np

        method = self._method(face)
        batches = [
            await self._embed(face, method, texts[start : start + BATCH])
            for start in range(0, len(texts), BATCH)
        ]
        return np.concatenate(batches) if batches else np.zeros((0, self._length or 0), np.float32)

    async def question(self, face: Face, text: str) -> Vectors:
        """One vector, whose dot product with a document's is their cosine. Recent ones are remembered."""
        text = check_question(text)
        with self._lock:
            if text in self._questions:
                self._questions.move_to_end(text)
                return self._questions[text]
        method = getattr(self.source, "embed_questions", None) or self._method(face)
        vector: Vectors = (await self._embed(face, method, [text]))[0]
        vector.flags.writeable = False
        with self._lock:
            self._questions[text] = vector
            if len(self._questions) > settings().embedder.cache_size:
                self._questions.popitem(last=False)
        return vector

    def _method(self, face: Face) -> Any:
        return self.source.embed if face.blocking else getattr(self.source, "aembed", self.source.embed)

    async def _embed(self, face: Face, method: Any, texts: Sequence[str]) -> Vectors:
        import numpy as np

        # Providers refuse empty text, and tokenizers a lone surrogate.
        sendable = [text.encode(errors="replace").decode() or " " for text in texts]
        given = await invoke(face, partial(method, sendable))
        try:
            vectors = np.array(list(given), np.float32)
        except (TypeError, ValueError):
            vectors = np.zeros(0, np.float32)
        if (
            vectors.ndim != 2
            or len(vectors) != len(texts)
            or not vectors.size
            or not np.isfinite(vectors).all()
        ):
            raise ModelError(
                f"The embedder {self.identity} must give one list of finite numbers for each text."
            )
        self._length = self._length or vectors.shape[1]
        if vectors.shape[1] != self._length:
            raise ModelError(
                f"The embedder {self.identity} gave vectors of {self._length} numbers, and then of "
                f"{vectors.shape[1]}. Give each model a name of its own."
            )
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        np.divide(vectors, norms, out=vectors, where=norms > 0)
        return vectors


def check_question(text: object) -> str:
    """As much of a question as is embedded."""
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput("The question must be some text.")
    return text.strip()[:LONGEST_QUESTION]


@lru_cache(maxsize=1)
def _embedding(path: str, instance: int) -> Embedding:
    return Embedding(path)


def embedder() -> Embedding:
    """It is the same object until the settings change."""
    path = settings().embedder.type
    return _embedding(path, id(extension(path)))

"""Embeddings from an ONNX model in this process."""

import os
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..conf import settings
from ..exceptions import Misconfigured
from ..space.hub import inherited


class LocalEmbedder:
    """The model is one that fastembed lists, or a repository or folder with a mean-pooled ONNX export."""

    def __init__(self) -> None:
        if not find_spec("fastembed"):
            raise Misconfigured(
                "The 'local' embedder needs fastembed: pip install 'agentspaces-django[local-embeddings]'"
            )
        self._name = settings().embedder.model or "Xenova/all-MiniLM-L6-v2"
        self.identity = f"local:{self._name}"
        self._locks: dict[int, threading.Lock] = {}
        self._models: dict[int, Any] = {}

    def embed(self, texts: Sequence[str]) -> list[Any]:
        return list(self._model().passage_embed(texts))

    def embed_questions(self, texts: Sequence[str]) -> list[Any]:
        return list(self._model().query_embed(texts))

    def _model(self) -> Any:
        """Each process loads its own: the runtime's threads do not survive a fork."""
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._models:
                inherited.extend(self._models.values())
                self._models = {pid: _load(self._name)}
            return self._models[pid]


def _load(name: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if name.lower() not in {each["model"].lower() for each in TextEmbedding.list_supported_models()}:
        # The length is only a label: vectors come out as the model makes them.
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
    try:
        return TextEmbedding(name, specific_model_path=name if Path(name).is_absolute() else None)
    except Exception as error:  # The hub, the tokenizer and the runtime each have their own.
        raise Misconfigured(
            f"The embedding model {name!r} could not be loaded: {error} Set AGENTSPACES['EMBEDDER']['MODEL'] "
            f"to a model that fastembed lists, or to a repository or absolute folder with onnx/model.onnx."
        ) from error

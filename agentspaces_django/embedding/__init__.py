"""Turns text into vectors. `embedder()` gives the configured way to do it."""

from .configured import Embedder, Embedding, Vectors, embedder

__all__ = ["Embedder", "Embedding", "Vectors", "embedder"]

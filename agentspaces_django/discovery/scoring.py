"""Two ways to score many texts against a question. Both give cosines."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..embedding import Vectors

Features = tuple[Any, Any]  # An array of hashes, and one of their weights.


def as_arrays(features: Mapping[int, float]) -> Features:
    return np.fromiter(features, np.uint32), np.fromiter(features.values(), np.float32)


class Postings:
    """The texts that have each feature. No two features share a place, and a rare one counts for more."""

    def __init__(self, texts: Sequence[Features]) -> None:
        self._count = len(texts)
        hashes, weights = (np.concatenate(column) for column in zip(*texts, strict=True))
        order = np.argsort(hashes)
        self._texts = np.repeat(np.arange(len(texts), dtype=np.int32), [len(each) for each, _ in texts])[
            order
        ]
        self._hashes, starts, uses = np.unique(hashes[order], return_index=True, return_counts=True)
        self._starts = np.append(starts, len(hashes))
        weights = weights[order] * np.repeat(self._rarity(uses), uses)
        norms = np.sqrt(np.bincount(self._texts, weights**2, self._count))
        self._weights = (weights / norms[self._texts]).astype(np.float32)

    def _rarity(self, uses: Any) -> Any:
        return np.log((self._count + 1) / (uses + 0.5))

    def scores(self, question: Features) -> Vectors:
        hashes, weights = question
        starts, ends = (
            self._starts[np.searchsorted(self._hashes, hashes, side)] for side in ("left", "right")
        )
        weights = (weights * self._rarity(ends - starts)).astype(np.float32)
        scores = np.zeros(self._count, np.float32)
        for start, end, weight in zip(starts, ends, weights / (np.linalg.norm(weights) or 1), strict=True):
            if start < end:
                np.add.at(scores, self._texts[start:end], weight * self._weights[start:end])
        return scores


class Matrix:
    def __init__(self, rows: Sequence[bytes], number: str) -> None:
        self._rows = np.frombuffer(b"".join(rows), number).astype(np.float32).reshape(len(rows), -1)

    def scores(self, question: Vectors) -> Vectors:
        # Row by row, which stays on this thread. BLAS's own threads stall on a busy host.
        scores: Vectors = np.vecdot(self._rows, question)
        return scores


def best_first(scores: Vectors) -> Iterator[int]:
    """The positions of those above 0. Most searches end early, so all but the best are sorted on demand."""
    bar = max(float(np.partition(scores, -64)[-64]), 0) if len(scores) > 64 else 0
    for among in (scores > bar, (scores > 0) & (scores <= bar)):
        positions = np.flatnonzero(among)
        yield from positions[np.argsort(-scores[positions], kind="stable")].tolist()

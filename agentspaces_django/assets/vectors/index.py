"""An exact search over vectors in memory."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .store import Scalar, Where

# Vectors lie in blocks of this many, so that growing copies nothing.
BLOCK = 4096

Term = tuple[str, bool, Scalar]


def _term(key: str, value: Scalar) -> Term:
    return key, isinstance(value, bool), value  # To Python, True is 1.


def _terms(metadata: Mapping[str, Any]) -> Iterator[Term]:
    for key, value in metadata.items():
        for each in value if isinstance(value, list) else [value]:
            if not isinstance(each, list | dict):
                yield _term(key, each)


def matches(metadata: Mapping[str, Any], where: Where) -> bool:
    terms = set(_terms(metadata))
    return all(any(_term(key, each) in terms for each in values) for key, values in where.items())


def _scores(
    weights: NDArray[np.float32], block: NDArray[np.float32], dimensions: Any, columns: NDArray[np.intp]
) -> Any:
    # Not `@`: BLAS would spread this over threads, which wait for each other on a busy machine.
    if len(columns) <= BLOCK // 64:
        return np.einsum("d,dn->n", weights, block[dimensions].take(columns, axis=1))
    return np.einsum("d,dn->n", weights, block[dimensions, : columns[-1] + 1])[columns]


class Index:
    """Rows are appended in the order of their ids. One that is removed keeps its place."""

    def __init__(self) -> None:
        self._ids: NDArray[np.int64] = np.zeros(0, np.int64)
        self._live: NDArray[np.bool_] = np.zeros(0, bool)
        # Each has a row for each dimension, so a question with few of them reads only those rows.
        self._blocks: list[NDArray[np.float32]] = []
        self._places: defaultdict[Term, array[int]] = defaultdict(lambda: array("i"))

    @property
    def last_id(self) -> int:
        return int(self._ids[-1]) if len(self._ids) else 0

    @property
    def is_wasteful(self) -> bool:
        live = int(self._live.sum())
        return len(self._live) - live > BLOCK + live // 4

    def extend(self, ids: Sequence[int], vectors: NDArray[np.float32], metadata: Sequence[Any]) -> None:
        start, done = len(self._ids), 0
        while done < len(ids):
            if not (column := (start + done) % BLOCK):
                self._blocks.append(np.zeros((vectors.shape[1], BLOCK), np.float32))
            # In small pieces, a transposition stays in the processor's cache.
            piece = vectors[done : done + min(BLOCK - column, 64)]
            self._blocks[-1][:, column : column + len(piece)] = piece.T
            done += len(piece)
        for place, each in enumerate(metadata, start):
            for term in _terms(each):
                self._places[term].append(place)
        self._ids = np.append(self._ids, ids)
        self._live = np.append(self._live, np.ones(len(ids), bool))

    def remove(self, ids: Sequence[int]) -> None:
        if ids:
            self._live &= ~np.isin(self._ids, ids)

    def _eligible(self, where: Where) -> NDArray[np.intp]:
        eligible = self._live.copy()
        for key, values in where.items():
            having = np.zeros_like(eligible)
            for value in values:
                having[np.array(self._places.get(_term(key, value), ()), np.intp)] = True
            eligible &= having
        return np.flatnonzero(eligible)

    def nearest(self, vector: NDArray[np.float32], limit: int, where: Where) -> dict[int, float]:
        """Scores by id, best first."""
        places = self._eligible(where)
        if not len(places):
            return {}
        used = np.flatnonzero(vector)
        dimensions = used if len(used) < len(vector) // 4 else slice(None)
        ends = np.searchsorted(places, BLOCK * np.arange(1, len(self._blocks)))
        scores = np.concatenate(
            [
                _scores(vector[dimensions], block, dimensions, columns % BLOCK)
                for block, columns in zip(self._blocks, np.split(places, ends), strict=True)
            ]
        )
        best = np.sort(np.argpartition(-scores, min(limit, len(scores)) - 1)[:limit])
        best = best[np.argsort(-scores[best], kind="stable")]
        return dict(zip(self._ids[places[best]].tolist(), scores[best].tolist(), strict=True))

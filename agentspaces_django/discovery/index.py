"""Ranks tools or assets by how well they fit a question."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ..agents.cards import Skill
from ..assets.catalog import Asset
from ..embedding import Embedding, embedder
from ..embedding.hashing import HashingEmbedder
from ..group import Group, connect, prepare
from ..space.faces import Face
from ..space.store import Store
from ..tools.agent_tool import AgentTool
from . import adverts
from .scoring import Features, Matrix, Postings, as_arrays, best_first
from .texts import text_of
from .vectors import NUMBER, CardVectors

T = TypeVar("T")
Item = TypeVar("Item", AgentTool, Asset)


async def _aside(face: Face, work: Callable[..., T], *args: Any) -> T:
    """With thousands of cards it takes a second or more, which an event loop cannot spare."""
    return work(*args) if face.blocking else await asyncio.to_thread(work, *args)


class _Index(Generic[Item]):
    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding
        self._built: tuple[tuple[Item, ...], Any] = (), None
        self._lock = threading.Lock()  # Held only while computing, so either face may wait for it.
        self._texts: dict[Skill, str] = {}
        self._features: dict[str, Features] = {}
        self._vectors: CardVectors | None = None

    async def scores(self, store: Store, items: tuple[Item, ...], question: str) -> Any:
        face, source, (indexed, scorer) = store.face, self._embedding.source, self._built
        stale = indexed is not items and indexed != items
        if isinstance(source, HashingEmbedder):
            if stale:
                scorer = await _aside(face, self._build, items, lambda: self._postings(source, items))
            return scorer.scores(as_arrays(source.features(question)))
        asked = await self._embedding.question(face, question)
        if stale:
            self._vectors = self._vectors or CardVectors(self._embedding, len(asked))
            rows = await self._vectors.of(store, await _aside(face, self._texts_of, items))
            scorer = await _aside(face, self._build, items, lambda: Matrix(rows, NUMBER))
        return scorer.scores(asked)

    def _build(self, items: tuple[Item, ...], scorer: Callable[[], Any]) -> Any:
        with self._lock:
            if self._built[0] != items:
                self._built = items, scorer()
            return self._built[1]

    def _texts_of(self, items: tuple[Item, ...]) -> list[str]:
        # A skill is the same object for as long as its deployment's cards are.
        known = self._texts
        self._texts = texts = {each.skill: known.get(each.skill) or text_of(each) for each in items}
        return [texts[each.skill] for each in items]

    def _postings(self, source: HashingEmbedder, items: tuple[Item, ...]) -> Postings:
        texts, known = self._texts_of(items), self._features
        self._features = {text: known.get(text) or as_arrays(source.features(text)) for text in texts}
        return Postings([self._features[text] for text in texts])


@dataclass
class _Searcher:
    indexes: dict[tuple[type, str], _Index[Any]] = field(default_factory=dict)
    advertise_at: float = 0


_searchers: WeakKeyDictionary[Group, _Searcher] = WeakKeyDictionary()


async def ranked(
    face: Face, surface: str, items: tuple[Item, ...], question: str
) -> Iterator[tuple[Item, float]]:
    """All of one kind that a surface lists, best first, but for those with nothing of the question."""
    if not items:
        return iter(())
    store, embedding = await connect(face), embedder()
    searcher = _searchers.setdefault(await prepare(face), _Searcher())
    if (now := time.monotonic()) >= searcher.advertise_at:
        searcher.advertise_at = now + adverts.INTERVAL
        await adverts.advertise(store, embedding.identity)
    index = searcher.indexes.setdefault((type(items[0]), surface), _Index(embedding))
    scores = np.minimum(await index.scores(store, items, question), 1)
    return ((items[each], float(scores[each])) for each in best_first(scores))

"""Ranks the tools of one surface by how well they fit a question."""

from __future__ import annotations

import asyncio
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..embedding import Embedding
from ..embedding.hashing import HashingEmbedder
from ..space.faces import Face
from ..space.store import Store
from ..tools.agents import AgentTool, Listed
from ..tools.printable import printable
from .scoring import Features, Matrix, Postings, as_arrays
from .vectors import NUMBER, Vectors

T = TypeVar("T")

LONGEST_TEXT = 2000

_JOINTS = re.compile(r"[_.\-]+|(?<=[a-z0-9])(?=[A-Z])")


def text_of(tool: AgentTool) -> str:
    """What is embedded. It leaves out the peer and the tool's name, which change with the deployment."""
    card, skill = tool.card, tool.skill
    fields = tool.parameters.get("properties")
    inputs = [
        _JOINTS.sub(" ", name) + (f" ({about})" if (about := _description(schema)) else "")
        for name, schema in (fields.items() if isinstance(fields, dict) else ())
    ]
    name, method, kind = (_JOINTS.sub(" ", each).lower() for each in (card.name, skill.method, skill.type))
    return printable(f"{name}: {tool.description}\n{method} {kind}: {', '.join(inputs)}", LONGEST_TEXT)


def _description(schema: object) -> object:
    return schema.get("description") if isinstance(schema, dict) else None


class _Built(NamedTuple):
    listed: Listed
    tools: list[AgentTool]
    scorer: Any


async def _aside(face: Face, work: Callable[..., T], *args: Any) -> T:
    """With thousands of cards it takes a second or more, which an event loop cannot spare."""
    return work(*args) if face.blocking else await asyncio.to_thread(work, *args)


class Index:
    def __init__(self, embedding: Embedding) -> None:
        self.embedding = embedding
        self._built: _Built | None = None
        self._lock = threading.Lock()  # Held only while computing, so either face may wait for it.
        self._texts: dict[object, str] = {}
        self._features: dict[str, Features] = {}
        self._vectors: Vectors | None = None

    async def ranked(self, store: Store, listed: Listed, question: str) -> Iterator[tuple[AgentTool, float]]:
        """Best first, without those that have nothing in common with the question."""
        face, source, built = store.face, self.embedding.source, self._built
        asked: Any
        if isinstance(source, HashingEmbedder):
            asked = as_arrays(source.features(question))
            if not (built and built.listed is listed):
                built = await _aside(face, self._build, listed, lambda: self._postings(source, listed))
        else:
            asked = await self.embedding.question(face, question)
            if not (built and built.listed is listed):
                self._vectors = self._vectors or Vectors(self.embedding, len(asked))
                rows = await self._vectors.of(store, await _aside(face, self._texts_of, listed))
                built = await _aside(face, self._build, listed, lambda: Matrix(rows, NUMBER))
        scores, tools = built.scorer.scores(asked), built.tools
        return ((tools[each], min(float(scores[each]), 1.0)) for each in _best_first(scores))

    def _build(self, listed: Listed, scorer: Callable[[], Any]) -> _Built:
        with self._lock:
            if not (self._built and self._built.listed is listed):
                self._built = _Built(listed, list(listed.tools.values()), scorer())
            return self._built

    def _texts_of(self, listed: Listed) -> list[str]:
        # A skill is the same object for as long as its deployment's cards are.
        known = self._texts
        self._texts = texts = {t.skill: known.get(t.skill) or text_of(t) for t in listed.tools.values()}
        return [texts[tool.skill] for tool in listed.tools.values()]

    def _postings(self, source: HashingEmbedder, listed: Listed) -> Postings:
        texts, known = self._texts_of(listed), self._features
        self._features = {text: known.get(text) or as_arrays(source.features(text)) for text in texts}
        return Postings([self._features[text] for text in texts])


def _best_first(scores: Any) -> Iterator[int]:
    """Ties keep their order. Most searches end among the first few, so the rest are sorted only if needed."""
    bar = max(np.partition(scores, -64)[-64], 0) if len(scores) > 64 else 0
    for among in (scores > bar, (scores > 0) & (scores <= bar)):
        positions = np.flatnonzero(among)
        yield from positions[np.argsort(-scores[positions], kind="stable")].tolist()

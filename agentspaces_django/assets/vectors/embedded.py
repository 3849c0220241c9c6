"""A store for any database. Each process that searches keeps the vectors in memory, and follows changes."""

import os
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from django.db import transaction
from django.db.models import QuerySet

from ...conf import settings
from ...embedding import Vectors
from ...models import DocumentChange, StoredDocument
from .index import Index, matches
from .store import Document, Match, Where, database

# A process that has missed more changes than this reads everything again.
CHANGES_KEPT = 10_000
PAGE = 2000
_MOST_VARIABLES = 900  # In one query, on SQLite.
_FLOAT = "<f4"


def _documents() -> QuerySet[StoredDocument]:
    return StoredDocument.objects.using(database()).filter(group=settings().group)


def _changes() -> QuerySet[DocumentChange]:
    return DocumentChange.objects.using(database()).filter(group=settings().group)


def _having(name: str, values: Sequence[object]) -> Iterator[QuerySet[StoredDocument]]:
    # With the group in the query, SQLite may walk all of its rows instead of looking up primary keys.
    rows = StoredDocument.objects.using(database()) if name == "pk" else _documents()
    for start in range(0, len(values), _MOST_VARIABLES):
        yield rows.filter(**{f"{name}__in": values[start : start + _MOST_VARIABLES]})


@contextmanager
def _changing() -> Iterator[list[int]]:
    """Writers take turns, so ids are committed in order. Gives a list for the ids of removed rows."""
    group, removed = settings().group, list[int]()
    with transaction.atomic(database()):
        if not _changes().filter(token="").update(token=""):
            _changes().get_or_create(group=group, token="")
            _changes().filter(token="").update(token="")
        yield removed
        change = _changes().create(group=group, token=secrets.token_hex(16), removed=removed)
        _changes().filter(pk__lt=change.pk - CHANGES_KEPT).exclude(token="").delete()


def _remove(ids: list[int]) -> None:
    for rows in _having("pk", ids):
        rows.delete()


@dataclass
class _Copy:
    """One embedder's vectors, as of one change."""

    index: Index = field(default_factory=Index)
    change: tuple[int, str] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def catch_up(self, embedder: str) -> None:
        log, seen = _changes().order_by("pk").values_list("pk", "token", "removed"), self.change
        since = list(log.filter(pk__gte=seen[0])) if seen else []
        if since and since[-1][:2] == seen:
            return
        self.change = None  # If this is cut short, the next search starts afresh.
        # The change that was seen may be gone: it was rolled back, or is too old.
        if following := bool(since and since[0][:2] == seen):
            self.index.remove([pk for _, _, removed in since[1:] for pk in removed])
        if not following or self.index.is_wasteful:
            self.index, since = Index(), list(log.reverse()[:1])
        rows = _documents().filter(embedder=embedder).order_by("pk").values_list("pk", "vector", "metadata")
        while page := list(rows.filter(pk__gt=self.index.last_id)[:PAGE]):
            ids, vectors, metadata = zip(*page, strict=True)
            self.index.extend(ids, np.frombuffer(b"".join(vectors), _FLOAT).reshape(len(ids), -1), metadata)
        self.change = since[-1][:2] if since else None


class EmbeddedStore:
    def __init__(self) -> None:
        # By process too: at a fork, another thread may have been changing a copy.
        self._copies: dict[tuple[int, str], _Copy] = defaultdict(_Copy)

    def put(self, embedder: str, documents: Sequence[Document], vectors: Vectors) -> None:
        rows = [
            StoredDocument(
                group=settings().group,
                key=each.id,
                text=each.text,
                metadata=each.metadata,
                embedder=embedder,
                vector=vector.astype(_FLOAT).tobytes(),
            )
            for each, vector in zip(documents, vectors, strict=True)
        ]
        with _changing() as removed:
            for replaced in _having("key", [each.id for each in documents]):
                removed += replaced.values_list("pk", flat=True)
            _remove(removed)
            _documents().bulk_create(rows)

    def delete(self, ids: Sequence[str] | None, where: Where) -> int:
        with _changing() as removed:
            for rows in [_documents()] if ids is None else _having("key", ids):
                found = rows.values_list("pk", "metadata").iterator()
                removed += [pk for pk, metadata in found if matches(metadata, where)]
            _remove(removed)
        return len(removed)

    def search(self, embedder: str, vector: Vectors, limit: int, where: Where) -> list[Match]:
        copy = self._copies[os.getpid(), embedder]
        while True:
            with copy.lock:
                copy.catch_up(embedder)
                scores = copy.index.nearest(vector, limit, where)
            found = {
                pk: Match(key, text, scores[pk], metadata)
                for rows in _having("pk", list(scores))
                for pk, key, text, metadata in rows.values_list("pk", "key", "text", "metadata")
            }
            if len(found) == len(scores):
                return [found[pk] for pk in scores]
            with copy.lock:  # They were replaced or deleted just now.
                copy.index.remove(list(scores.keys() - found.keys()))

    def count(self) -> int:
        return _documents().count()

    def outdated(self, embedder: str, limit: int) -> list[Document]:
        rows = _documents().values_list("key", "text", "metadata")
        # Unlike `exclude`, these two use the index.
        found = [*rows.filter(embedder__lt=embedder)[:limit], *rows.filter(embedder__gt=embedder)[:limit]]
        return [Document(*each) for each in found[:limit]]

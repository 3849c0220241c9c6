"""`fleet.documents`: embeds what goes into the configured store, and the questions put to it."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from django.db import transaction

from ...conf import extension, settings
from ...embedding import embedder
from ...exceptions import InvalidInput, Misconfigured, RedisUnavailable
from ...space.faces import AWAITING, BLOCKING, Face, block
from .. import fetching
from ..rows import Rows
from .store import Document, VectorStore, check_document, check_id, check_where, database

logger = logging.getLogger(__name__)

BATCH = 500
MOST_MATCHES = 1000

Given = Iterable[Document | Mapping[str, Any]]
Ids = Iterable[str | int | UUID]
Metadata = Mapping[str, Any] | None


class OtherEmbedder(Misconfigured):
    """Nothing was found, and the store has documents that this embedder cannot see."""


def _store() -> VectorStore:
    store: VectorStore = extension(settings().vector_store.backend)
    return store


def _outdate_answers() -> None:
    def now() -> None:
        try:
            block(fetching.invalidate(BLOCKING, conf.asset))
        except RedisUnavailable as error:  # The documents are stored all the same.
            logger.warning("Asset %r may give old answers until they go stale: %s", conf.asset, error)

    if (conf := settings().vector_store).enabled:
        transaction.on_commit(now, database())


async def _put(face: Face, documents: list[Document]) -> None:
    embedding = embedder()
    for start in range(0, len(documents), BATCH):
        batch = documents[start : start + BATCH]
        vectors = await embedding.documents(face, [each.text for each in batch])
        await face.sync(_store().put, embedding.identity, batch, vectors)
        await face.sync(_outdate_answers)


async def _add(face: Face, given: Given) -> None:
    if isinstance(given, Document | Mapping | str) or not isinstance(given, Iterable):
        raise InvalidInput("add takes a list of documents.")
    # A generator may read the database.
    checked = await face.sync(lambda: {each.id: each for each in map(check_document, given)})
    await _put(face, list(checked.values()))


def _delete(ids: Ids | None, where: Metadata) -> int:
    conditions = check_where(where)
    if isinstance(ids, str) or not isinstance(ids, Iterable | None) or (ids is None and not conditions):
        raise InvalidInput("delete takes a list of ids, or where=, or both.")
    deleted = _store().delete(None if ids is None else list(dict.fromkeys(map(check_id, ids))), conditions)
    if deleted:
        _outdate_answers()
    return deleted


async def search(face: Face, query: str, limit: int, where: Metadata) -> Rows:
    if type(limit) is not int or not 1 <= limit <= MOST_MATCHES:
        raise InvalidInput(f"limit={limit!r:.80} must be a whole number from 1 to {MOST_MATCHES:,}.")
    embedding, conditions = embedder(), check_where(where)
    vector = await embedding.question(face, query)
    if not vector.any():
        return Rows()
    matches = await face.sync(_store().search, embedding.identity, vector, limit, conditions)
    unseen = [] if matches else await face.sync(_store().outdated, embedding.identity, 1)
    if unseen:
        raise OtherEmbedder(
            f"Nothing was found, and the store has documents that {embedding.identity} did not embed. "
            f"Vectors of different embedders cannot be compared: run fleet.documents.reembed()."
        )
    return Rows(each._replace(score=round(float(each.score), 6))._asdict() for each in matches)


async def _reembed(face: Face) -> int:
    count = 0
    while batch := await face.sync(_store().outdated, embedder().identity, BATCH):
        await _put(face, batch)
        count += len(batch)
    return count


class Documents:
    """The documents in the vector store."""

    def add(self, documents: Given) -> None:
        """Adds documents, in place of any with the same ids. If one is invalid, none is added."""
        block(_add(BLOCKING, documents))

    async def aadd(self, documents: Given) -> None:
        await _add(AWAITING, documents)

    def delete(self, ids: Ids | None = None, *, where: Metadata = None) -> int:
        """Deletes documents by id, by metadata or by both, and gives their number."""
        return _delete(ids, where)

    async def adelete(self, ids: Ids | None = None, *, where: Metadata = None) -> int:
        return await AWAITING.sync(_delete, ids, where)

    def search(self, query: str, *, limit: int = 5, where: Metadata = None) -> Rows:
        """The nearest documents, as rows of id, text, score and metadata. It runs in this process."""
        return block(search(BLOCKING, query, limit, where))

    async def asearch(self, query: str, *, limit: int = 5, where: Metadata = None) -> Rows:
        return await search(AWAITING, query, limit, where)

    def count(self) -> int:
        return _store().count()

    async def acount(self) -> int:
        return await AWAITING.sync(self.count)

    def reembed(self) -> int:
        """Embeds again the documents of other embedders, and gives their number."""
        return block(_reembed(BLOCKING))

    async def areembed(self) -> int:
        return await _reembed(AWAITING)

"""What a vector store is, and the checks on what reaches one."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from uuid import UUID

from django.db import connections, router

from ...conf import settings
from ...exceptions import InvalidInput, Misconfigured, choices
from ...models import StoredDocument
from ...space.entries import encode_value
from ...space.payloads import parse

if TYPE_CHECKING:
    from ...embedding import Vectors

LONGEST_ID = 255
LONGEST_TEXT = 100_000
LONGEST_METADATA = 16_384
MOST_CONDITIONS = 1000

Scalar = str | int | float | bool | None

# For each key, the values of which a document's metadata must have one: as its value, or in its list.
Where = Mapping[str, Sequence[Scalar]]


@dataclass(frozen=True)
class Document:
    id: str
    text: str
    metadata: dict[str, Any] = field(default_factory=dict)


class Match(NamedTuple):
    id: str
    text: str
    score: float  # The cosine, from -1 to 1.
    metadata: dict[str, Any]


class VectorStore(Protocol):
    """Named by VECTOR_STORE.BACKEND. Its methods may block, and are called from many threads.

    `embedder` is the identity of what made the vectors, which have length 1 or are all zeros.
    """

    def put(self, embedder: str, documents: Sequence[Document], vectors: Vectors) -> None:
        """Adds documents, in place of any with the same ids."""

    def delete(self, ids: Sequence[str] | None, where: Where) -> int:
        """Deletes those that match both, whatever embedded them, and gives their number."""

    def search(self, embedder: str, vector: Vectors, limit: int, where: Where) -> list[Match]:
        """The nearest of this embedder's documents, best first."""

    def count(self) -> int: ...

    def outdated(self, embedder: str, limit: int) -> list[Document]:
        """Some documents whose vectors are another embedder's."""


def database() -> str:
    """Documents are read where they are written: a replica may lag."""
    alias = settings().vector_store.database or router.db_for_write(StoredDocument)
    if alias not in connections:
        raise Misconfigured(
            f"AGENTSPACES['VECTOR_STORE']['DATABASE'] is {alias!r}, which DATABASES does not have. "
            f"{choices(alias, connections)}"
        )
    return alias


def _storable(value: object, what: str) -> None:
    """What PostgreSQL refuses is refused for every store, so that one can replace another."""
    try:
        encoded = json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise InvalidInput(f"{what} holds NaN, infinity or a lone surrogate.") from None
    if b"\\u0000" in encoded.replace(b"\\\\", b""):
        raise InvalidInput(f"{what} holds a NUL character.")


def check_id(given: object) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int | UUID):
        raise InvalidInput(f"A document's id is text, a number or a UUID, and {given!r:.80} is not.")
    if not 0 < len(found := str(given)) <= LONGEST_ID:
        raise InvalidInput(f"A document's id has 1 to {LONGEST_ID} characters, and {found!r:.80} has not.")
    _storable(found, f"The id {found!r}")
    return found


def check_document(given: object) -> Document:
    parts = vars(given) if isinstance(given, Document) else given
    if not isinstance(parts, Mapping) or not {"id", "text"} <= parts.keys() <= {"id", "text", "metadata"}:
        raise InvalidInput(
            f"A document is a fleet.Document, or a dict of id, text and optional metadata. Got {given!r:.80}."
        )
    key, text, metadata = check_id(parts["id"]), parts["text"], parts.get("metadata")
    if not isinstance(text, str) or not text.strip() or len(text) > LONGEST_TEXT:
        raise InvalidInput(
            f"Document {key!r} needs a text of 1 to {LONGEST_TEXT:,} characters. Split a longer one."
        )
    what = f"The metadata of document {key!r}"
    payload = encode_value({} if metadata is None else metadata, what)
    if not isinstance(metadata := parse(payload), dict) or len(payload) > LONGEST_METADATA:
        raise InvalidInput(f"{what} must be a dict of at most 16 KiB as JSON.")
    _storable([text, metadata], f"Document {key!r}")
    return Document(key, text, metadata)


def check_where(given: object) -> Where:
    said = {} if given is None else parse(encode_value(given, "where"))
    if not isinstance(said, dict):
        raise InvalidInput("where is a dict of metadata, such as {'lang': 'en', 'year': [2029, 2030]}.")
    where = {key: value if isinstance(value, list) else [value] for key, value in said.items()}
    for key, values in where.items():
        if any(isinstance(each, list | dict) for each in values):
            raise InvalidInput(
                f"where[{key!r:.80}] must be text, a number, a boolean, None or a list of those."
            )
    if len(where) + sum(map(len, where.values())) > MOST_CONDITIONS:
        raise InvalidInput(f"where has more than {MOST_CONDITIONS:,} keys and values.")
    _storable(where, "where")
    return where

"""A store in PostgreSQL, with pgvector 0.8 or later. It makes its own table and indexes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from django.db import DatabaseError, connections, transaction
from pydantic_core import to_json

from ...conf import settings
from ...embedding import Vectors
from ...exceptions import Misconfigured
from .store import Document, Match, Where, database

TABLE = "agentspaces_django_vector"

# How many candidates the index keeps while it searches. More find more of the true nearest, more slowly.
EFFORT = 200

_SCHEMA = [
    f"""CREATE TABLE {TABLE} (
        "group" text, key text, embedder text NOT NULL, text text NOT NULL, metadata jsonb NOT NULL,
        embedding vector NOT NULL, PRIMARY KEY ("group", key))""",
    f'CREATE INDEX ON {TABLE} ("group", embedder)',
    f"CREATE INDEX ON {TABLE} USING gin (metadata jsonb_path_ops)",
]


@contextmanager
def _cursor() -> Iterator[Any]:
    connection = connections[database()]
    if connection.vendor != "postgresql":
        raise Misconfigured(
            f"The pgvector store needs PostgreSQL, and database {connection.alias!r} is {connection.vendor}. "
            f"Name another in AGENTSPACES['VECTOR_STORE']['DATABASE'], or set its BACKEND to 'embedded'."
        )
    with transaction.atomic(connection.alias), connection.cursor() as cursor:
        yield cursor


def _exists(cursor: Any, name: str) -> bool:
    """Asked each time, as what a transaction made goes if it rolls back."""
    cursor.execute(
        "SELECT 1 FROM pg_class JOIN pg_namespace ON relnamespace = pg_namespace.oid "
        "WHERE relname = %s AND nspname = current_schema()",
        [name],
    )
    return bool(cursor.fetchone())


def _tag(embedder: str) -> str:
    """The embedder as the table names it. Being hexadecimal, it can stand in an index's definition."""
    return sha256(json.dumps([settings().group, embedder]).encode()).hexdigest()[:32]


def _indexed_type(length: int) -> str | None:
    """pgvector indexes up to 2,000 dimensions, or 4,000 at half precision."""
    return "vector" if length <= 2000 else "halfvec" if length <= 4000 else None


def _prepare(cursor: Any, tag: str, length: int) -> None:
    kind = _indexed_type(length)
    index = f"agentspaces_hnsw_{tag}"
    if _exists(cursor, index if kind else TABLE):
        return
    cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [TABLE])
    if not _exists(cursor, TABLE):
        try:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except DatabaseError as error:
            raise Misconfigured(
                f"The pgvector extension could not be created: {str(error).splitlines()[0]}. "
                f"Install pgvector, and have a superuser run CREATE EXTENSION vector in this database."
            ) from error
        for statement in _SCHEMA:
            cursor.execute(statement)
    if kind and not _exists(cursor, index):
        cursor.execute(
            f"CREATE INDEX {index} ON {TABLE} USING hnsw ((embedding::{kind}({length})) {kind}_ip_ops) "
            f"WHERE embedder = '{tag}'"
        )


def _matching(where: Where) -> tuple[str, list[str]]:
    """A condition on the group and the metadata, and its parameters."""
    clauses, parameters = ['"group" = %s'], [settings().group]
    for key, values in where.items():
        shapes = [json.dumps({key: shape}) for value in values for shape in (value, [value])]
        clauses.append(f"({' OR '.join(['metadata @> %s::jsonb'] * len(shapes)) or 'false'})")
        parameters += shapes
    return " AND ".join(clauses), parameters


@contextmanager
def _tuned(cursor: Any, effort: int, *, may_sort: bool) -> Iterator[None]:
    """The settings are rolled back afterwards, as the transaction may be the caller's."""
    with transaction.atomic(database()):
        cursor.execute(
            "SELECT set_config('hnsw.ef_search', %s, true), set_config('enable_sort', %s, true), "
            "set_config('hnsw.iterative_scan', 'strict_order', true)",
            [str(effort), str(may_sort)],
        )
        yield
        transaction.set_rollback(True, database())


def _literal(vector: Vectors) -> str:
    return to_json(vector.tolist()).decode()


class PgvectorStore:
    def put(self, embedder: str, documents: Sequence[Document], vectors: Vectors) -> None:
        tag = _tag(embedder)
        # In the order of their keys, so that two writers cannot deadlock.
        rows = sorted(
            (each.id, each.text, json.dumps(each.metadata), _literal(vector))
            for each, vector in zip(documents, vectors, strict=True)
        )
        with _cursor() as cursor:
            _prepare(cursor, tag, vectors.shape[1])
            cursor.execute(
                f"""INSERT INTO {TABLE} ("group", embedder, key, text, metadata, embedding)
                VALUES {", ".join(["(%s, %s, %s, %s, %s::jsonb, %s::vector)"] * len(rows))}
                ON CONFLICT ("group", key) DO UPDATE SET embedder = excluded.embedder, text = excluded.text,
                    metadata = excluded.metadata, embedding = excluded.embedding""",
                [value for row in rows for value in (settings().group, tag, *row)],
            )

    def delete(self, ids: Sequence[str] | None, where: Where) -> int:
        condition, parameters = _matching(where)
        with _cursor() as cursor:
            if not _exists(cursor, TABLE):
                return 0
            named, keys = ("", []) if ids is None else (" AND key = ANY(%s::text[])", [list(ids)])
            cursor.execute(f"DELETE FROM {TABLE} WHERE {condition}{named}", [*parameters, *keys])
            return int(cursor.rowcount)

    def search(self, embedder: str, vector: Vectors, limit: int, where: Where) -> list[Match]:
        (condition, parameters), kind = _matching(where), _indexed_type(len(vector))

        def nearest(cast: str) -> list[Any]:
            cursor.execute(
                f"""SELECT key, text, embedding{cast} <#> %s{cast or "::vector"} AS distance, metadata::text
                FROM {TABLE} WHERE embedder = '{_tag(embedder)}' AND {condition}
                ORDER BY distance LIMIT {limit:d}""",
                [_literal(vector), *parameters],
            )
            return list(cursor.fetchall())

        with _cursor() as cursor:
            if not _exists(cursor, TABLE):
                return []
            rows = []
            if kind:
                # The planner takes distances for cheap, and would sort thousands. With a filter, it may.
                with _tuned(cursor, max(EFFORT, limit), may_sort=bool(where)):
                    rows = nearest(f"::{kind}({len(vector)})")
            # The index gives up on a filter that few documents pass. Without the cast, the search is exact.
            if len(rows) < limit:
                rows = nearest("")
        return [Match(key, text, -distance, json.loads(metadata)) for key, text, distance, metadata in rows]

    def count(self) -> int:
        with _cursor() as cursor:
            if not _exists(cursor, TABLE):
                return 0
            cursor.execute(f'SELECT count(*) FROM {TABLE} WHERE "group" = %s', [settings().group])
            return int(cursor.fetchone()[0])

    def outdated(self, embedder: str, limit: int) -> list[Document]:
        tag = _tag(embedder)
        with _cursor() as cursor:
            if not _exists(cursor, TABLE):
                return []
            cursor.execute(
                f"""SELECT key, text, metadata::text FROM {TABLE}
                WHERE "group" = %s AND (embedder < %s OR embedder > %s) LIMIT {limit:d}""",
                [settings().group, tag, tag],
            )
            return [Document(key, text, json.loads(metadata)) for key, text, metadata in cursor.fetchall()]

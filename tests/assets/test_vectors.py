import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from asgiref.sync import sync_to_async
from django.core.management import call_command
from django.db import connections, transaction

from agentspaces_django import fleet
from agentspaces_django.assets.vectors import embedded, index
from agentspaces_django.assets.vectors.pgvector import TABLE
from agentspaces_django.assets.vectors.store import Document, database
from agentspaces_django.conf import extension, settings
from agentspaces_django.exceptions import InvalidInput, Misconfigured, TaskFailed
from agentspaces_django.models import DocumentChange
from tests.support import until

documents = fleet.documents

SHELF = [
    Document("tides", "Tides rise and fall with the moon", {"year": 2029, "topics": ["sea", "sky"]}),
    Document("bread", "Knead the dough and let the bread rise", {"year": 2030.0, "draft": True}),
    Document("waves", "Waves and tides wear down the cliffs", {"year": 2030, "topics": "sea", "draft": 1}),
    {"id": 4, "text": "Robert'); DROP TABLE %s; -- \\u0000", "metadata": {"a'\"%s": None, "deep": {"x": 1}}},
]


@pytest.fixture
def on_pgvector(postgres, configure):
    with postgres.database() as alias:
        configure(VECTOR_STORE={"ENABLED": True, "BACKEND": "pgvector", "DATABASE": alias})
        yield


@pytest.fixture
def on_sqlite(configure):
    configure(VECTOR_STORE={"ENABLED": True})


@pytest.fixture
def on_postgres(postgres, configure):
    with postgres.database() as alias:
        call_command("migrate", database=alias, verbosity=0)
        configure(VECTOR_STORE={"ENABLED": True, "DATABASE": alias})
        yield


@pytest.fixture(params=["on_sqlite", pytest.param("on_pgvector", marks=pytest.mark.slow)])
def store(request):
    request.getfixturevalue(request.param)
    return extension(settings().vector_store.backend)


def found(query="tides", **options):
    return [row["id"] for row in documents.search(query, **options)]


def unit_vectors(count, length, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, length)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_an_empty_store_has_nothing(store):
    assert (found(), documents.count(), documents.delete(["x"]), documents.reembed()) == ([], 0, 0, 0)


def test_the_nearest_documents_come_first(store):
    documents.add(SHELF)
    first, second = documents.search("the moon and its tides", limit=2)
    assert first == {**vars(SHELF[0]), "score": first["score"]}
    assert second["id"] == "waves"
    assert 1 > first["score"] > second["score"] > 0
    assert documents.search("drop table", limit=1)[0]["text"] == SHELF[3]["text"]
    assert found("of the") == []


def test_metadata_filters(store):
    documents.add(SHELF)
    for where, expected in [
        ({"year": 2030}, {"bread", "waves"}),
        ({"year": "2030"}, set()),
        ({"year": [2029, 1999]}, {"tides"}),
        ({"year": []}, set()),
        ({"topics": "sea"}, {"tides", "waves"}),
        ({"topics": "sea", "year": 2030}, {"waves"}),
        ({"draft": True}, {"bread"}),
        ({"draft": 1}, {"waves"}),
        ({"a'\"%s": None}, {"4"}),
        ({"deep": 1}, set()),
    ]:
        assert set(found(where=where)) == expected, where


def test_documents_are_replaced_and_deleted(store):
    documents.add(SHELF)
    assert found("moon", limit=1) == ["tides"]
    documents.add([Document("bread", "Ignored"), Document("bread", "The moon", {"year": 1})])
    assert (found("moon", limit=1), found(where={"draft": True}), documents.count()) == (["bread"], [], 4)
    assert documents.delete(["bread", "tides"], where={"year": 1}) == 1
    assert documents.delete([]) == 0
    assert documents.delete(where={"topics": "sea"}) == 2
    assert found() == ["4"]
    assert documents.delete([4, "absent"]) == 1


async def test_the_async_twins(store):
    await documents.aadd(SHELF)
    assert await documents.adelete(["waves"]) == 1
    assert [row["id"] for row in await documents.asearch("tides", limit=1)] == ["tides"]
    assert (await documents.acount(), await documents.areembed()) == (3, 0)

    def forget():
        connections[database()].close()
        del connections[database()]

    await sync_to_async(forget)()


def test_a_rollback_takes_its_documents_along(store):
    for _ in range(2):
        with suppress(KeyError), transaction.atomic(database()):
            documents.add([Document("ghost", "Phantom tides")])
            assert found("phantom", limit=1) == ["ghost"]
            raise KeyError
        documents.add(SHELF[:2])
        assert found("phantom tides") == ["tides", "bread"]
        assert found("knead", limit=1) == ["bread"]


def test_groups_have_their_own_documents(store, configure):
    documents.add(SHELF)
    configure(GROUP=f"{settings().group}-other")
    assert (found(), documents.delete(["tides"])) == ([], 0)


def test_vectors_of_different_embedders_are_never_compared(store, configure):
    documents.add(SHELF)
    configure(EMBEDDER={"DIMENSIONS": 256})
    with pytest.raises(Misconfigured, match="reembed"):
        found()
    documents.add([Document("new", "Spring tides")])
    assert found() == ["new"]
    assert documents.reembed() == 4
    assert set(found(limit=3)) == {"new", "tides", "waves"}

    [vector] = unit_vectors(1, 256)
    store.put("alike", [Document("other", "text")], vector[None])
    assert "other" not in found(limit=10)
    assert [each.id for each in store.search("alike", vector, 10, {})] == ["other"]


@pytest.mark.parametrize("length", [16, 3000, 4100])
def test_search_agrees_with_plain_arithmetic(store, monkeypatch, length):
    monkeypatch.setattr(index, "BLOCK", 32)
    vectors = unit_vectors(100, length)
    for start in range(0, 100, 25):
        part = range(start, start + 25)
        store.put("e", [Document(str(n), "text", {"odd": n % 2}) for n in part], vectors[part])
        store.search("e", vectors[0], 1, {})
    sparse = np.zeros(length, np.float32)
    sparse[[1, 5]] = 0.6, -0.8
    for question in (vectors[7], sparse):
        scores = vectors @ question
        best = [n for n in np.argsort(-scores) if n % 2][:5]
        matches = store.search("e", question, 5, {"odd": [1]})
        assert [each.id for each in matches] == list(map(str, best))
        assert [each.score for each in matches] == pytest.approx(scores[best], abs=1e-3)


@pytest.mark.parametrize(
    "where",
    ["on_sqlite", *(pytest.param(on, marks=pytest.mark.slow) for on in ("on_pgvector", "on_postgres"))],
)
def test_writers_and_readers_at_once_lose_nothing(request, where):
    request.getfixturevalue(where)

    def work(writer):
        try:
            for turn in range(5):
                documents.add([Document("common", "Tides"), Document(f"{writer}.{turn}", "Tides")])
                assert {"common", f"{writer}.{turn}"} <= set(found(limit=100))
        finally:
            connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(found(limit=100)) == 21


def test_it_is_served_as_an_asset_whose_answers_follow_changes(store, run):
    run()
    [served] = until(fleet.assets)
    assert (served.name, served.agent) == ("knowledge-base", "local/vector-store")
    documents.add(SHELF)
    [row] = fleet.fetch("knowledge-base", query="tides", where={"year": [2029]})
    assert (list(row), row["id"]) == (["id", "text", "score", "metadata"], "tides")
    documents.delete(["tides"])
    assert fleet.fetch("knowledge-base", query="tides", where={"year": [2029]}) == []
    with pytest.raises(InvalidInput, match="limit"):
        fleet.fetch("knowledge-base", query="tides", limit=101)
    with pytest.raises(TaskFailed, match="some text"):
        fleet.fetch("knowledge-base", query=" ")


async def test_it_is_not_served_unless_enabled(run):
    await documents.aadd(SHELF)
    await asyncio.to_thread(run)
    assert await fleet.aassets() == []
    assert len(await documents.asearch("tides")) == 4


def test_a_process_that_missed_many_changes_catches_up(on_sqlite, monkeypatch):
    monkeypatch.setattr(embedded, "CHANGES_KEPT", 2)
    monkeypatch.setattr(index, "BLOCK", 2)
    documents.add(SHELF)
    assert found(limit=1)
    for searching in (False, True):
        for turn in range(6):
            documents.add([Document("tides", "Tides", {"turn": turn})])
            assert not searching or found(where={"turn": turn}) == ["tides"]
        assert (found(where={"turn": 5}), found(where={"turn": 4}), len(found())) == (["tides"], [], 4)
    assert DocumentChange.objects.filter(group=settings().group).count() == 4


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ("text", "A document is"),
        ({"id": "a", "text": "t", "meta": {}}, "A document is"),
        (Document(None, "t"), "id is text"),
        (Document("x" * 256, "t"), "1 to 255"),
        (Document("a", " "), "'a' needs a text"),
        (Document("a", "x" * 100_001), "Split"),
        (Document("a", "nul\0"), "NUL"),
        (Document("a", "\ud800"), "surrogate"),
        (Document("a", "t", {"n": float("nan")}), "NaN"),
        (Document("a", "t", []), "must be a dict"),
        (Document("a", "t", {"n": object()}), "metadata of document 'a'"),
    ],
)
def test_if_one_document_is_invalid_none_is_added(bad, said):
    with pytest.raises(InvalidInput, match=said):
        documents.add([SHELF[0], bad])
    assert documents.count() == 0


def test_bad_calls_are_refused():
    for call, said in [
        (lambda: documents.add(SHELF[0]), "list of documents"),
        (documents.delete, "list of ids"),
        (lambda: documents.delete("tides"), "list of ids"),
        (lambda: documents.delete(where={}), "list of ids"),
        (lambda: found(limit=0), "limit"),
        (lambda: found(where="year=1"), "is a dict"),
        (lambda: found(where={"year": {"gt": 1}}), "year"),
        (lambda: found(where={"year": list(range(1001))}), "more than"),
    ]:
        with pytest.raises(InvalidInput, match=said):
            call()


def test_a_database_that_cannot_serve_is_named(configure):
    configure(VECTOR_STORE={"BACKEND": "pgvector"})
    with pytest.raises(Misconfigured, match="needs PostgreSQL"):
        documents.count()
    configure(VECTOR_STORE={"DATABASE": "defualt"})
    with pytest.raises(Misconfigured, match="Did you mean 'default'"):
        documents.count()


@pytest.mark.slow
def test_pgvector_uses_its_index_and_still_finds_what_few_documents_match(on_pgvector):
    store, vectors = extension(settings().vector_store.backend), unit_vectors(2000, 16)
    store.put("e", [Document(str(n), "text", {"n": n % 1000}) for n in range(2000)], vectors)
    with transaction.atomic(database()), connections[database()].cursor() as cursor:
        cursor.execute(f"ANALYZE {TABLE}")
        assert store.search("e", vectors[7], 3, {})[0].id == "7"
        cursor.execute(
            "SELECT pg_stat_get_xact_numscans(oid) FROM pg_class WHERE relname LIKE 'agentspaces_hnsw_%'"
        )
        assert cursor.fetchone()[0] >= 1
        cursor.execute("SHOW enable_sort")
        assert cursor.fetchone() == ("on",)
    matches = store.search("e", vectors[7], 10, {"n": [3]})
    assert {each.id for each in matches} == {"3", "1003"}

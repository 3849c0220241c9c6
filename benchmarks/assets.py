"""What a fetch and a vector search take. Run it with `python -m benchmarks.assets`."""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

import numpy as np
from django.test import override_settings

from agentspaces_django.testing import CeleryWorker

from .setting import project

LIMIT = 10


def _milliseconds(call: Callable[[int], object], runs: int) -> str:
    durations = []
    for number in range(runs):
        started = time.perf_counter()
        call(number)
        durations.append((time.perf_counter() - started) * 1000)
    percentiles = statistics.quantiles(durations[runs // 10 :], n=100)
    return f"{percentiles[49]:.2f} | {percentiles[98]:.2f}"


def _fetches(directory: Path, runs: int) -> None:
    from agentspaces_django import fleet

    def fetch(start: int) -> None:
        rows = fleet.fetch("numbers", start=start)
        assert [row["number"] for row in rows] == list(range(start, start + 20))

    print("| Fetch of 20 rows | p50, ms | p99, ms |\n|---|---:|---:|")
    with CeleryWorker(directory / "worker.log"):
        print(f"| Uncached | {_milliseconds(fetch, runs)} |")
        print(f"| Cached | {_milliseconds(fetch, runs)} |")


def _hashed(count: int, words: int) -> np.ndarray:
    """The default embedder's vectors for made-up texts, whose words follow Zipf's law."""
    from agentspaces_django.embedding import embedder
    from agentspaces_django.space.faces import BLOCKING, block

    letters = random.Random(0)
    vocabulary = [
        "".join(letters.choices("abcdefghijklmnop", k=letters.randint(4, 9))) for _ in range(20_000)
    ]
    weights, draw = list(accumulate(1 / rank for rank in range(50, 20_050))), random.Random(words)
    texts = [" ".join(draw.choices(vocabulary, cum_weights=weights, k=words)) for _ in range(count)]
    return block(embedder().documents(BLOCKING, texts))


def _dense(count: int, seed: int) -> np.ndarray:
    """Random vectors of 384 numbers, in 200 clusters."""
    draw, centres = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(200, 384))
    vectors = (centres[draw.integers(200, size=count)] + draw.normal(size=(count, 384))).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _searches(label: str, vectors: np.ndarray, questions: np.ndarray) -> None:
    from agentspaces_django.assets.vectors.store import Document
    from agentspaces_django.conf import extension, settings

    store, size = extension(settings().vector_store.backend), len(vectors)
    started = time.perf_counter()
    for start in range(0, size, 500):
        part = range(start, min(start + 500, size))
        documents = [Document(str(each), "x" * 300, {"shelf": each % 100}) for each in part]
        store.put("bench", documents, vectors[start : start + 500])
    stored = time.perf_counter()
    store.search("bench", questions[0], LIMIT, {})
    first, found = time.perf_counter() - stored, []
    plain = _milliseconds(
        lambda n: found.append(store.search("bench", questions[n], LIMIT, {})), len(questions)
    )
    filtered = _milliseconds(
        lambda n: store.search("bench", questions[n], LIMIT, {"shelf": [n % 100]}), len(questions)
    )
    scores = questions @ vectors.T
    recall = statistics.mean(
        sum(row[int(each.id)] >= last - 1e-5 for each in matches) / LIMIT
        for row, last, matches in zip(scores, np.sort(scores)[:, -LIMIT], found, strict=True)
    )
    rate = size / (stored - started)
    print(
        f"| {label} | {size:,} | {rate:,.0f} | {first:.2f} | {plain} | {filtered} | {recall:.1%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.assets", description=__doc__)
    parser.add_argument("--fetches", type=int, default=2000)
    parser.add_argument("--searches", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--stores", nargs="+", choices=["embedded", "pgvector"], default=["embedded"])
    options = parser.parse_args()
    with project() as (directory, _), ExitStack() as stack:
        _fetches(directory, options.fetches)
        print(
            "\n| Store and vectors | Documents | Stored, /s | First search, s | p50, ms | p99, ms "
            "| 1% filter p50, ms | p99, ms | Recall at 10 |\n|---" + "|---:" * 8 + "|"
        )
        alias = None
        if "pgvector" in options.stores:
            from tests.assets.postgres import postgres_server
            from tests.programs import find_postgres

            alias = stack.enter_context(stack.enter_context(postgres_server(find_postgres())).database())
        largest = max(options.sizes)
        for kind, make in {
            "hashing": lambda: (_hashed(largest, 30), _hashed(options.searches, 5)),
            "dense": lambda: (_dense(largest, 1), _dense(options.searches, 2)),
        }.items():
            vectors, questions = make()
            for name, size in ((name, size) for name in options.stores for size in options.sizes):
                store = {"BACKEND": name, "DATABASE": alias if name == "pgvector" else None}
                with override_settings(AGENTSPACES={"GROUP": f"{kind}-{size}", "VECTOR_STORE": store}):
                    _searches(f"{name}, {kind} ({vectors.shape[1]})", vectors[:size], questions)


if __name__ == "__main__":
    main()

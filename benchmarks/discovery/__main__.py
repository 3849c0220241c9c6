import argparse
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

from ..setting import project


def _accuracy(embedders: list[str]) -> None:
    from agentspaces_django import fleet
    from agentspaces_django.embedding import embedder

    from .fleets import labelled, live

    rows = labelled()
    print(f"{len(rows)} agents and {2 * len(rows)} questions. Top 1 / top 3:\n")
    print("| Embedder | All | Close | Distant |\n|---|---:|---:|---:|")
    for said in embedders:
        kind, _, model = said.partition(":")
        with live({row["agent"]: row["description"] for row in rows}, {"TYPE": kind, "MODEL": model or None}):
            close, distant = (
                [(row["agent"], [each.name for each in fleet.find_agents(row[column], 3)]) for row in rows]
                for column in ("close", "distant")
            )
            cells = (
                " / ".join(f"{statistics.mean(a in found[:k] for a, found in part):.0%}" for k in (1, 3))
                for part in (close + distant, close, distant)
            )
            print(f"| `{embedder().identity}` | {' | '.join(cells)} |")


def _timed(search: Callable[[str], Any], questions: list[str], clock: Callable[[], float]) -> str:
    times = []
    for question in questions:
        started = clock()
        search(question)
        times.append(1000 * (clock() - started))
    return f"{statistics.median(times):.1f} / {statistics.quantiles(times, n=100)[98]:.1f}"


def _speed(count: int, rounds: int, clock: Callable[[], float]) -> None:
    from agentspaces_django import fleet
    from agentspaces_django.models import AllowlistEntry

    from .fleets import crowd, labelled, live

    def through_the_tool(question: str) -> None:
        result = fleet.discovery_tools().call("find_fleet_agents", json.dumps({"question": question}))
        assert result.startswith('{"agents"'), result

    cards, questions = crowd(count), [row[column] for row in labelled() for column in ("close", "distant")]
    AllowlistEntry.objects.bulk_create(
        AllowlistEntry(surface="tools", name=f"local/{name}", allowed=False) for name in list(cards)[::100]
    )
    embedders: dict[str, dict[str, Any]] = {"Hashing": {}}
    for length in (384, 1536):
        embedders[f"{length} numbers"] = {"TYPE": f"{__package__}.noise.Noise", "DIMENSIONS": length}
    print(f"\n{count:,} cards, 1% of them excluded by the allowlist. Median / 99th percentile:\n")
    print("| Vectors | First search, s | `find_agents`, ms | The tool, ms |\n|---|---:|---:|---:|")
    for name, embedder in embedders.items():
        with live(cards, embedder):
            started = clock()
            fleet.find_agents(questions[0])
            first = clock() - started
            for question in questions:  # Their vectors are then remembered.
                fleet.find_agents(question)
            cells = (
                _timed(each, questions * rounds, clock) for each in (fleet.find_agents, through_the_tool)
            )
            print(f"| {name} | {first:.1f} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.discovery")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument(
        "--embedders", nargs="+", default=["hashing", "local"], metavar="TYPE[:MODEL]", help="for accuracy"
    )
    parser.add_argument("--cards", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5, help="of all the questions")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    options = parser.parse_args()
    with project():
        if options.only != "speed":
            _accuracy(options.embedders)
        if options.only != "accuracy":
            _speed(options.cards, options.rounds, time.process_time if options.cpu else time.perf_counter)


if __name__ == "__main__":
    main()

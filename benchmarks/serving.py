"""`/agentspaces/v1/` beside the LiteLLM proxy, on one upstream. Run it with `python -m benchmarks.serving`.

The fleet is one uvicorn process, Redis and one Celery pool process. It signs, encrypts and meters each call.
LiteLLM is one process with a master key and no database, so it records nothing.
"""

import argparse
import asyncio
import json
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import uvloop

from agentspaces_django.testing import CeleryWorker
from agentspaces_django.testing.processes import Child, free_port

from .setting import project
from .upstream import DELTAS, TEXT

Target = tuple[str, str]  # A base URL, and its key.

_CONTENT = re.compile(rb'"content": ?"([^"]*)"')
_COLUMNS = ("Requests/s", "Deltas/s", "Added p50, ms", "Added p99, ms")


class Server(Child):
    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None) -> None:
        """The command ends with the port."""
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(list(map(str, [*command, self.port])), log, env)

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def fleet(directory: Path, upstream: str, routing: str) -> Iterator[Target]:
    from django.contrib.auth import get_user_model

    from agentspaces_django.models import AllowlistEntry
    from agentspaces_django.trust import tokens

    AllowlistEntry.objects.get_or_create(surface="models", name="bench")
    token = tokens.issue(get_user_model().objects.get_or_create(username="bench")[0])
    env = {"DJANGO_SETTINGS_MODULE": "benchmarks.project.serving"}
    env |= {"BENCH_UPSTREAM": upstream, "BENCH_ROUTING": routing}
    uvicorn = [sys.executable, "-m", "uvicorn", "tests.project.asgi:application", "--no-access-log", "--port"]
    with CeleryWorker(directory / "worker.log", env=env), Server(uvicorn, directory / "web.log", env) as web:
        yield f"{web.url}/agentspaces/v1", token


@contextmanager
def litellm(directory: Path, upstream: str, environment: Path) -> Iterator[Target]:
    if not (program := environment / "bin" / "litellm").exists():
        print(f"Installing LiteLLM in {environment}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        # Without compiled bytecode or opentelemetry-sdk, it is about half as fast.
        pip = [environment / "bin" / "python", "-m", "pip", "install", "--quiet", "--compile"]
        subprocess.run(["nice", *pip, "litellm[proxy]", "opentelemetry-sdk"], check=True)
    model = {"model": "openai/bench", "api_base": upstream, "api_key": "bench"}
    config = {"model_list": [{"model_name": "bench", "litellm_params": model}]}
    (path := directory / "litellm.yaml").write_text(json.dumps(config))
    env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": "sk-bench", "LITELLM_LOG": "ERROR"}
    command = [program, "--config", path, "--telemetry", "False", "--host", "127.0.0.1", "--port"]
    with Server(command, directory / "litellm.log", env) as proxy:
        yield f"{proxy.url}/v1", "sk-bench"


class Load:
    def __init__(self, session: aiohttp.ClientSession, target: Target, duration: float) -> None:
        self._session, self._url, self._duration = session, f"{target[0]}/chat/completions", duration
        self._headers = {"Authorization": f"Bearer {target[1]}", "Content-Type": "application/json"}

    async def times(self, clients: int, *, stream: bool) -> tuple[list[float], float]:
        """Each call's time, and that of them all. Every reply is checked."""
        asked = {"model": "bench", "messages": [{"role": "user", "content": "Count."}], "stream": stream}
        body, durations, began = json.dumps(asked).encode(), [], time.perf_counter()

        async def client() -> None:
            while (started := time.perf_counter()) < began + self._duration:
                async with self._session.post(self._url, data=body, headers=self._headers) as response:
                    reply = await response.read()
                durations.append(time.perf_counter() - started)
                if b"".join(_CONTENT.findall(reply)).decode() != TEXT:
                    raise AssertionError(f"{self._url} answered {response.status}: {reply[:300]!r}")

        await asyncio.gather(*(client() for _ in range(clients)))
        return durations, time.perf_counter() - began


async def measure(target: Target, clients: int, duration: float) -> list[float]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        for stream in (False, True):
            await Load(session, target, duration / 5).times(4, stream=stream)
        load = Load(session, target, duration)
        singly = statistics.quantiles((await load.times(1, stream=False))[0], n=100)
        calls, calling = await load.times(clients, stream=False)
        streams, streaming = await load.times(clients, stream=True)
    return [len(calls) / calling, len(streams) * DELTAS / streaming, singly[49] * 1000, singly[98] * 1000]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=5, help="for each figure in each run")
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    parser.add_argument("--routing", choices=["model", "price"], default="model")
    parser.add_argument("--litellm", type=Path, default=Path("build/litellm"), help="its virtualenv")
    parser.add_argument("--alone", action="store_true", help="leave LiteLLM out")
    options = parser.parse_args()

    def figures(target: Target, base: Sequence[float] = (0, 0, 0, 0)) -> list[float]:
        runs = [uvloop.run(measure(target, options.clients, options.seconds)) for _ in range(options.runs)]
        requests, deltas, p50, p99 = map(statistics.median, zip(*runs, strict=True))
        return [requests, deltas, p50 - base[2], p99 - base[3]]

    def row(name: str, values: Sequence[float]) -> None:
        print(
            f"| {name} | {values[0]:,.0f} | {values[1]:,.0f} | {values[2]:.2f} | {values[3]:.2f} |",
            flush=True,
        )

    command = [sys.executable, "-m", "benchmarks.upstream"]
    with project() as (directory, _), Server(command, directory / "upstream.log") as upstream:
        url = f"{upstream.url}/v1"
        print(f"| | {' | '.join(_COLUMNS)} |\n|---|---:|---:|---:|---:|")
        row("The upstream alone, in full", direct := figures((url, "bench")))
        with fleet(directory, url, options.routing) as target:
            row("agentspaces", ours := figures(target, direct))
        if not options.alone:
            with litellm(directory, url, options.litellm.absolute()) as target:
                row("LiteLLM", theirs := figures(target, direct))
            ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
            print(f"| Ratio | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |")


if __name__ == "__main__":
    main()

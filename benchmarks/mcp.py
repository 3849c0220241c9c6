"""What a call through MCP adds to `fleet.call`. Run it with `python -m benchmarks.mcp`."""

import argparse
import asyncio
import itertools
import json
import socket
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import aiohttp
from mcp import Client
from mcp.client.oauth import BearerAuth

from agentspaces_django.testing import CeleryWorker
from agentspaces_django.testing.processes import Child, free_port

from .setting import project

OLD, NEW = "2025-11-25", "2026-07-28"
TOOL, TEXT, BASE = "fleet_echo_awaiting", "x" * 100, "`fleet.call`"

Call = Callable[[int], Awaitable[Any]]


class _Web(Child):
    def __init__(self, log: Path) -> None:
        self.port = free_port()
        command = ["uvicorn", "tests.project.asgi:application", "--no-access-log", "--port", str(self.port)]
        super().__init__([sys.executable, "-m", *command], log)

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


async def _bare(stack: AsyncExitStack, url: str, token: str, version: str) -> Call:
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    http, ids, meta = await stack.enter_async_context(aiohttp.ClientSession()), itertools.count(), {}

    async def post(method: str, **params: Any) -> tuple[Any, Any]:
        body = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
        async with http.post(url, json=body, headers=headers, raise_for_status=True) as response:
            return json.loads((await response.text()).rpartition("data: ")[2])["result"], response.headers

    if version == NEW:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": TOOL}
        said = {"protocolVersion": NEW, "clientCapabilities": {}}
        meta = {f"io.modelcontextprotocol/{name}": value for name, value in said.items()}
    else:
        about = {"name": "benchmark", "version": "1"}
        _, given = await post("initialize", protocolVersion=OLD, capabilities={}, clientInfo=about)
        headers["Mcp-Session-Id"] = given["Mcp-Session-Id"]
    headers["MCP-Protocol-Version"] = version

    async def call(number: int) -> Any:
        result, _ = await post(
            "tools/call", name=TOOL, arguments={"number": number, "text": TEXT}, _meta=meta
        )
        return result["structuredContent"]["result"]

    return call


async def _official(stack: AsyncExitStack, url: str, token: str, version: str) -> Call:
    mode = "legacy" if version == OLD else "auto"
    client = await stack.enter_async_context(Client(url, mode=mode, auth=BearerAuth(token)))

    async def call(number: int) -> Any:
        return (await client.call_tool(TOOL, {"number": number, "text": TEXT})).structured_content["result"]

    return call


async def _measure(url: str, token: str, runs: int, calls: int) -> dict[str, list[float]]:
    """The ways take turns, so that a change in the machine's speed falls on them all."""
    from agentspaces_django import fleet

    from .project.agents import AsyncJob

    def direct() -> list[float]:
        found = []
        for number in range(calls):
            started = time.perf_counter()
            result = fleet.call(AsyncJob(number=number, text=TEXT), timeout=60)
            found.append(time.perf_counter() - started)
            assert result[:2] == [number, TEXT]
        return found

    times: dict[str, list[float]] = defaultdict(list)
    async with AsyncExitStack() as stack:
        ways = {
            f"{name}, {version}": await make(stack, url, token, version)
            for name, make in [("Bare HTTP client", _bare), ("Official Python client", _official)]
            for version in (NEW, OLD)
        }
        for run in range(runs + 1):
            if run == 1:  # The first warms everything up.
                times.clear()
            times[BASE] += await asyncio.to_thread(direct)
            for (name, call), number in itertools.product(ways.items(), range(calls)):
                started = time.perf_counter()
                result = await call(number)
                times[name].append(time.perf_counter() - started)
                assert result[:2] == [number, TEXT]
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mcp", description=__doc__)
    parser.add_argument("--calls", type=int, default=100, help="round trips in each turn")
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    with project() as (directory, _):
        from django.contrib.auth import get_user_model

        from agentspaces_django.models import AllowlistEntry, Surface
        from agentspaces_django.trust import tokens

        AllowlistEntry.objects.create(surface=Surface.MCP, name="local/echo")
        token = tokens.issue(get_user_model().objects.create_user("benchmark"))
        with CeleryWorker(directory / "worker.log"), _Web(directory / "web.log") as web:
            url = f"http://127.0.0.1:{web.port}/agentspaces/mcp"
            times = asyncio.run(_measure(url, token, options.runs, options.calls))
    print("| One call at a time | p50, ms | p99, ms | Added at p50, ms |\n|---|---:|---:|---:|")
    base = statistics.median(times[BASE])
    for name, each in times.items():
        median, high = statistics.median(each), statistics.quantiles(each, n=100)[98]
        print(f"| {name} | {median * 1e3:.2f} | {high * 1e3:.2f} | {(median - base) * 1e3:.2f} |")


if __name__ == "__main__":
    main()

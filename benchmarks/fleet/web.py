"""The fleet's web process, and a client that reads a task's events from one."""

import json
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from ..serving import Server

OWNER = 1


def server(
    directory: Path,
    python: object = sys.executable,
    app: str = "tests.project.asgi",
    env: dict[str, str] | None = None,
) -> Server:
    command = [python, "-m", "uvicorn", f"{app}:application", "--no-access-log", "--port"]
    return Server(command, directory / "web.log", env)


def provider(directory: Path) -> Server:
    return Server([sys.executable, "-m", "benchmarks.upstream"], directory / "upstream.log")


def credentials() -> dict[str, str]:
    """The headers of the user OWNER, who may call every agent."""
    from django.contrib.auth import get_user_model

    from agentspaces_django.models import AllowlistEntry
    from agentspaces_django.trust import tokens

    AllowlistEntry.objects.get_or_create(surface="api", name="*")
    user, _ = get_user_model().objects.get_or_create(pk=OWNER, username="bench")
    return {"Authorization": f"Bearer {tokens.issue(user)}"}


class Watched(NamedTuple):
    text: str
    frames: int
    last_token_at: float
    result: Any


class Browser:
    """Use it as an async context manager."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._url, self._headers = f"{url}/agentspaces", headers

    async def __aenter__(self) -> "Browser":
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers=self._headers, raise_for_status=True
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._http.close()

    async def _post(self, agent: str, number: int, text: str, query: str = "") -> Any:
        body = {"agent": agent, "input": {"number": number, "text": text}}
        async with self._http.post(f"{self._url}/api/tasks/{query}", json=body) as response:
            return await response.json()

    async def open(self, task: str) -> aiohttp.ClientWebSocketResponse:
        return await self._http.ws_connect(f"{self._url}/ws/tasks/{task}/", max_msg_size=0)

    async def read(self, socket: aiohttp.ClientWebSocketResponse) -> Watched:
        """Reads to the result, and closes the socket."""
        pieces, at = [], 0.0
        async with socket:
            while (frame := await socket.receive_json(timeout=120))["type"] != "result":
                if frame["type"] == "token":
                    pieces.append(frame["data"])
                    at = time.time()
                elif frame["type"] == "restarted":
                    pieces.clear()
        return Watched("".join(pieces), len(pieces), at, frame["data"])

    async def rest(self, agent: str, number: int, text: str) -> Any:
        """Runs a task, and gives its result. So do `sse` and `websocket`."""
        return (await self._post(agent, number, text, "?wait=60"))["result"]

    async def sse(self, agent: str, number: int, text: str) -> Any:
        task = await self._post(agent, number, text)
        async with self._http.get(f"{self._url}/api/tasks/{task['id']}/events/") as response:
            body = await response.read()
        return json.loads(body.rpartition(b"\ndata: ")[2].partition(b"\n")[0])["data"]

    async def websocket(self, agent: str, number: int, text: str) -> Any:
        task = await self._post(agent, number, text)
        return (await self.read(await self.open(task["id"]))).result

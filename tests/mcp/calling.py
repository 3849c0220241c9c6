import asyncio
import itertools
from contextlib import asynccontextmanager

import aiohttp
import anyio
import httpx2
from aiohttp import web
from mcp import Client, types
from mcp.client.oauth import BearerAuth

from agentspaces_django.models import AllowlistEntry
from agentspaces_django.testing.processes import free_port
from tests.support import until

OLD, NEW = VERSIONS = "2025-11-25", "2026-07-28"
PATH = "/agentspaces/mcp"


async def export(*names, allowed=True):
    for name in names:
        await AllowlistEntry.objects.acreate(surface="mcp", name=name, allowed=allowed)


async def eventually(condition):
    return await asyncio.to_thread(until, condition)


class Session:
    """The official client, with the two protocols' ways of hearing changes made one."""

    def __init__(self):
        self.changes = asyncio.Queue()

    async def hear(self, message):
        if isinstance(message, types.ToolListChangedNotification):
            self.changes.put_nowait(message)

    async def names(self):
        return [tool.name for tool in (await self.client.list_tools()).tools]

    async def told_of(self, names):
        """Lists the tools only when told that they changed, until they are these."""
        with anyio.fail_after(20):
            while await self.changes.get() and await self.names() != names:
                pass


@asynccontextmanager
async def connected(server, version, token=None, listen=False):
    session, mode = Session(), "legacy" if version == OLD else "auto"
    auth = BearerAuth(token) if token else None
    async with Client(server, mode=mode, auth=auth, message_handler=session.hear) as session.client:
        assert session.client.protocol_version == version
        assert session.client.server_capabilities.tools.list_changed
        session.call = session.client.call_tool
        if listen and version == NEW:
            async with session.client.listen(tools_list_changed=True):
                yield session
        else:
            yield session


def bare(host, token, version=OLD):
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": version}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.AsyncClient(base_url=f"http://{host}", headers=headers, trust_env=False, timeout=20)


def request(version, method, **params):
    """The arguments of a POST."""
    headers = {}
    if version == NEW:
        said = {"protocolVersion": NEW, "clientCapabilities": {}}
        params["_meta"] = {f"io.modelcontextprotocol/{name}": value for name, value in said.items()}
        headers = {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
    body = {"jsonrpc": "2.0", "id": 0, "method": method, "params": params}
    return {"url": PATH, "json": body, "headers": headers}


def standing(client, version, **headers):
    if version == OLD:
        return client.stream("GET", PATH, headers=headers)
    listen = request(NEW, "subscriptions/listen", notifications={"toolsListChanged": True})
    return client.stream("POST", **listen)


@asynccontextmanager
async def balancer(hosts):
    """Gives each request to the next host in turn. Yields its URL."""
    turns = itertools.cycle(hosts)

    async def forward(request):
        url, body = f"http://{next(turns)}{request.path}", await request.read()
        async with upstream.request(request.method, url, headers=request.headers, data=body) as answer:
            response = web.StreamResponse(status=answer.status, headers=answer.headers)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

    application, port = web.Application(), free_port()
    application.router.add_route("*", PATH, forward)
    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
    async with aiohttp.ClientSession() as upstream:
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            yield f"http://127.0.0.1:{port}{PATH}"
        finally:
            await runner.cleanup()

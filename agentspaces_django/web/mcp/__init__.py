"""The MCP server. The SDK is slow to import, so it is loaded only when it is first used."""

import asyncio
from importlib import import_module
from typing import Any

_http: Any = None


async def application(scope: Any, receive: Any, send: Any) -> None:
    """MCP over Streamable HTTP, as an ASGI application. It needs no lifespan."""
    global _http
    _http = _http or await asyncio.to_thread(import_module, f"{__name__}.http")
    await _http.serve(scope, receive, send)

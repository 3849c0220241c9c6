"""Wraps a project's ASGI application."""

from functools import cache
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import WebsocketDenier
from django.urls import re_path
from django.utils.module_loading import import_string

# Each is imported by its first request, as its libraries are slow to load.
_mounted = cache(import_string)


def application(django_asgi_app: Any) -> ProtocolTypeRouter:
    """`django_asgi_app`, with the fleet's WebSocket, model endpoint and MCP server beside it."""
    # asgi.py imports this module before get_asgi_application() has set Django up.
    from .fleet import public  # noqa: F401  Its first use would otherwise import it on the event loop.
    from .routing import websocket_urlpatterns
    from .web.api.bodies import capped

    site = capped(django_asgi_app)

    async def http(scope: Any, receive: Any, send: Any) -> None:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path.startswith("/agentspaces/v1/"):
            await _mounted("agentspaces_django.web.models.asgi.application")(scope, receive, send)
        elif path in ("/agentspaces/mcp", "/agentspaces/mcp/"):
            await _mounted("agentspaces_django.web.mcp.application")(scope, receive, send)
        else:
            await site(scope, receive, send)

    routes: list[Any] = [*websocket_urlpatterns, re_path("", WebsocketDenier.as_asgi())]  # type: ignore[arg-type]
    return ProtocolTypeRouter({"http": http, "websocket": URLRouter(routes)})

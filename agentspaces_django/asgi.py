"""Wraps a project's ASGI application."""

from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import WebsocketDenier
from django.urls import re_path


def application(django_asgi_app: Any) -> ProtocolTypeRouter:
    """`django_asgi_app`, with the fleet's WebSocket beside it."""
    # asgi.py imports this module before get_asgi_application() has set Django up.
    from .routing import websocket_urlpatterns
    from .web.api.bodies import capped

    routes: list[Any] = [*websocket_urlpatterns, re_path("", WebsocketDenier.as_asgi())]  # type: ignore[arg-type]
    return ProtocolTypeRouter({"http": capped(django_asgi_app), "websocket": URLRouter(routes)})

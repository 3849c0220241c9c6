"""For a project that builds its own Channels router. The consumers check Origin and identity themselves."""

from django.apps import apps
from django.urls import path

from .web.consumers import TaskConsumer

websocket_urlpatterns = [
    path("agentspaces/ws/tasks/<str:id>/", TaskConsumer.as_asgi()),  # type: ignore[arg-type]
]

if apps.is_installed("django.contrib.admin"):
    from .admin.console.consumer import ConsoleConsumer
    from .admin.pages import SOCKET_PATH

    websocket_urlpatterns.append(path(SOCKET_PATH, ConsoleConsumer.as_asgi()))  # type: ignore[arg-type]

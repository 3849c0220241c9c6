"""For a project that builds its own Channels router. The consumer checks Origin and identity itself."""

from django.urls import path

from .web.consumers import TaskConsumer

websocket_urlpatterns = [
    path("agentspaces/ws/tasks/<str:id>/", TaskConsumer.as_asgi()),  # type: ignore[arg-type]
]

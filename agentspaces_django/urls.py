"""Mount these at `agentspaces/`."""

from django.urls import include, path, re_path

from .web.mcp import unmounted
from .web.models.views import serve

app_name = "agentspaces"
urlpatterns = [
    path("api/", include("agentspaces_django.web.api.urls")),
    re_path(r"^mcp/?$", unmounted.view),
    path("v1/<path:path>", serve, name="models"),
]

"""Mount these at `agentspaces/`."""

from django.urls import include, path, re_path

from .web.lazy import View

app_name = "agentspaces"
urlpatterns = [
    path("api/", include("agentspaces_django.web.api.urls")),
    re_path(r"^mcp/?$", View("agentspaces_django.web.mcp.unmounted.view")),
    path("v1/<path:path>", View("agentspaces_django.web.models.views.serve"), name="models"),
]

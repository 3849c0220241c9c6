"""Mount these at `agentspaces/`."""

from django.urls import include, path

app_name = "agentspaces"
urlpatterns = [path("api/", include("agentspaces_django.web.api.urls"))]

"""Mount these at `agentspaces/`."""

from django.urls import URLPattern, URLResolver

app_name = "agentspaces"
urlpatterns: list[URLPattern | URLResolver] = []

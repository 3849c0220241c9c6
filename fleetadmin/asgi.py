"""The site, its static files and the fleet's WebSocket."""

import os

from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.asgi import get_asgi_application

from agentspaces_django import asgi

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "fleetadmin.settings")

application = asgi.application(ASGIStaticFilesHandler(get_asgi_application()))

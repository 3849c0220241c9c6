from django.core.asgi import get_asgi_application

from agentspaces_django import asgi

application = asgi.application(get_asgi_application())

"""The least that a fleet needs, on the ready site's database and secret."""

import os

from fleetadmin import settings as site

SECRET_KEY = site.SECRET_KEY
DATABASES = site.DATABASES
TIME_ZONE = site.TIME_ZONE
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "agentspaces_django", "examples"]
if os.environ.get("EXAMPLE") == "support_desk":
    INSTALLED_APPS.append("examples.support_desk")

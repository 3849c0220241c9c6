import json
import os

SECRET_KEY = "only for chaos runs"
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "agentspaces_django",
    "chaos.project",
]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{os.environ['CHAOS_DIRECTORY']}/db.sqlite3"}
}
AGENTSPACES = json.loads(os.environ["CHAOS_AGENTSPACES"])

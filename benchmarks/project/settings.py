import os

from tests.project.settings import MIDDLEWARE, ROOT_URLCONF, STATIC_URL, TEMPLATES  # noqa: F401

SECRET_KEY = "only for benchmarks"
ALLOWED_HOSTS = ["testserver", "127.0.0.1"]
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "agentspaces_django",
    "benchmarks.project",
]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{os.environ['BENCH_DIRECTORY']}/db.sqlite3"}
}
AGENTSPACES = {"API": {"RATE": "1000000/min"}}

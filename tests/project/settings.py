"""The project that the tests, and the workers and web servers that they start, run in."""

import json
import os

SECRET_KEY = os.environ.get("TEST_SECRET_KEY", "only for tests")
ALLOWED_HOSTS = ["127.0.0.1", "testserver"]
CSRF_TRUSTED_ORIGINS = ["https://*.trusted.example"]
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "agentspaces_django",
    "tests.project",
]
ROOT_URLCONF = "tests.project.urls"
STATIC_URL = "static/"
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]


def database(said):
    """The settings of an SQLite file, by its path, or of any database, as JSON."""
    if said.startswith("{"):
        return json.loads(said)
    options = {"timeout": 30, "transaction_mode": "IMMEDIATE", "init_command": "PRAGMA journal_mode=WAL"}
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": said, "OPTIONS": options}


DATABASES = {"default": database(os.environ.get("TEST_DATABASE", ":memory:"))}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
AGENTSPACES = json.loads(os.environ.get("TEST_AGENTSPACES", "{}"))

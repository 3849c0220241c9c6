import json
import os

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "agentspaces_django", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:", "ATOMIC_REQUESTS": True}}
if (said := os.environ.get("TEST_DATABASE", "")).startswith("{"):  # The suite is running on PostgreSQL.
    DATABASES["default"] |= json.loads(said)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "shop.urls"
# Neither exists, so whatever escapes the fixture fails.
AGENTSPACES = {
    "REDIS_URL": "unix:///nonexistent/redis.sock",
    "PROVIDERS": {"default": {"BASE_URL": "http://provider.invalid/openai/v1"}},
}

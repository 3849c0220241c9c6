import os

from tests.project.settings import *  # noqa: F403
from tests.project.settings import DATABASES, INSTALLED_APPS, database

INSTALLED_APPS = [each.replace("tests.project", "tests.platforms.project") for each in INSTALLED_APPS]
ROOT_URLCONF = "tests.platforms.project.urls"
if second := os.environ.get("TEST_SECOND_DATABASE"):
    DATABASES["fleet"] = database(second)
    DATABASE_ROUTERS = ["tests.platforms.project.routers.FleetRouter"]
for each in DATABASES.values():
    each["ATOMIC_REQUESTS"] = "TEST_ATOMIC_REQUESTS" in os.environ
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "loggers": {"django.request": {"handlers": ["console"]}},
}

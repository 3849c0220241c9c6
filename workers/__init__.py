"""The Celery app behind `celery -A workers worker`."""

import os

from celery import Celery
from django.conf import settings as django_settings

from agentspaces_django import bridge
from agentspaces_django.observing import logs

from .broker import broker_defaults

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "fleetadmin.settings")


def _defaults() -> dict[str, object]:
    return {
        **broker_defaults(),
        "worker_log_format": "[%(asctime)s: %(levelname)s/%(processName)s] %(fleet_label)s%(message)s",
    }


logs.install()  # Celery may log in that format before Django is set up.
app = Celery("workers")
app.config_from_object(django_settings, namespace="CELERY")
app.add_defaults(_defaults)
app.autodiscover_tasks()
bridge.install(app)

"""A project's own Celery app, with a result backend."""

import os

from celery import Celery

from agentspaces_django import bridge


def make_app(url):
    app = Celery("canvas", broker=url, backend=url, include=["tests.project.tasks"], set_as_current=False)
    bridge.install(app)
    return app


if url := os.environ.get("TEST_BROKER"):
    app = make_app(url)
    app.conf.beat_schedule = {
        "square": {
            "task": "agentspaces.call",
            "schedule": 0.5,
            "kwargs": {"to": "squarer", "input": {"value": 7}},
            "options": {
                "link": app.signature("tests.project.tasks.record", kwargs={"log": os.environ["TEST_LOG"]})
            },
        }
    }

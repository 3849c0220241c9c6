"""The fleet and Celery, both ways. It is imported before Django is set up, so its imports are late."""

from .calls import signature, task_of
from .pools import install
from .publishing import publish

__all__ = ["install", "publish", "signature", "task_of"]

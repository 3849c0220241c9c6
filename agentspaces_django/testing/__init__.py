"""Real parts to test agents against: a scripted model, a private Redis and Celery workers."""

from .model import ScriptedModel
from .redis_server import RedisServer
from .replies import Call, HttpError, Raw, Say
from .workers import CeleryWorker

__all__ = ["Call", "CeleryWorker", "HttpError", "Raw", "RedisServer", "Say", "ScriptedModel"]

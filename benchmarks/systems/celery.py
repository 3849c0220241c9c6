from collections.abc import Sequence
from pathlib import Path
from typing import Any

from celery.result import AsyncResult

from agentspaces_django.testing import CeleryWorker

from .celery_app import app, echo


class _Worker(CeleryWorker):
    def is_ready(self) -> bool:
        return bool(app.control.ping([self.node], timeout=0.5))


class Celery:
    def __init__(self, directory: Path, pool: str) -> None:
        self.name = f"Celery, {pool}"
        self._pool = pool
        self._log = directory / "celery.log"

    def worker(self) -> CeleryWorker:
        # With no settings module, Celery skips the clean-up that it does for Django around each task.
        env = {"DJANGO_SETTINGS_MODULE": ""}
        module = "benchmarks.systems.celery_app"
        return _Worker(self._log, "--without-heartbeat", app=module, pool=self._pool, env=env)

    def submit(self, number: int, text: str) -> str:
        return echo.delay(number, text).id

    def submit_many(self, numbers: Sequence[int], text: str) -> list[str]:
        with app.producer_or_acquire() as producer:
            return [echo.apply_async((number, text), producer=producer).id for number in numbers]

    def results(self, handles: Sequence[str]) -> list[Any]:
        return [AsyncResult(each, app=app).get(timeout=600) for each in handles]

    def call(self, number: int, text: str) -> Any:
        return echo.delay(number, text).get(timeout=60)

import json
import time
from pathlib import Path

from celery import shared_task

from .agents import note


@shared_task
def ordinary(log, gate=None):
    note(log, "started")
    while gate and not Path(gate).exists():
        time.sleep(0.01)
    note(log, "finished")


@shared_task
def echo(value):
    return value


@shared_task
def record(value, log):
    note(log, json.dumps(value))
    return value


@shared_task
def record_error(request, error, traceback, log):
    note(log, type(error).__name__)

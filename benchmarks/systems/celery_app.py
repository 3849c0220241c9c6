"""Plain Celery, tuned for many short tasks as its optimising guide advises."""

import os

from celery import Celery

from benchmarks import work

app = Celery("plain", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=128, task_default_queue="plain")
echo = app.task(name="echo")(work.echo)

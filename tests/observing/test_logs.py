import asyncio
import logging

import pytest
from pydantic import BaseModel

from agentspaces_django import Retry, agent, current_take, fleet, take
from agentspaces_django.exceptions import TaskFailed
from agentspaces_django.testing import HttpError
from tests.project.agents import Question
from tests.support import until

logger = logging.getLogger(__name__)


class Job(BaseModel):
    pass


def fields(caplog, text):
    said = [each for each in caplog.records if text in each.getMessage()]
    return [(each.fleet_task, each.fleet_agent, each.fleet_attempt) for each in said]


def test_records_say_whose_they_are(run, caplog):
    caplog.set_level(logging.INFO)

    @agent
    class Talker:
        @take
        async def talk(self, job: Job) -> None:
            logger.info("inside", extra={"task_id": "the project's own"})
            if current_take().attempt == 1:
                raise Retry(0)
            await asyncio.Event().wait()

    run(Talker)
    task = fleet.submit(Job())
    until(lambda: len(fields(caplog, "inside")) == 2)
    task.cancel()
    logger.info("outside")

    first, second = ((task.id, "local/talker", attempt) for attempt in (1, 2))
    assert fields(caplog, "inside") == [first, second]
    assert until(lambda: fields(caplog, "was cancelled")) == [second]
    assert fields(caplog, "outside") == [("", "", 0)]


@pytest.mark.slow
def test_a_worker_prints_them(celery, model):
    worker = celery()
    model.reply(*[HttpError(400)] * 3)
    with pytest.raises(TaskFailed) as raised:
        fleet.call(Question(text="Well?"), timeout=60)
    assert f"] local/asker[{raised.value.task_id}#1] " in worker.output()

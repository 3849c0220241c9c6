import pytest

from agentspaces_django import current_take, fleet
from agentspaces_django.group import connect
from agentspaces_django.space import takes
from agentspaces_django.space.faces import BLOCKING, block
from tests.llm.conftest import in_handler  # noqa: F401


class Died(BaseException):
    pass


def crash(*attempts):
    """On these attempts, or the first, ends the take as a death does: Redis hears nothing more from it."""
    take = current_take()
    if take.attempt in (attempts or [1]):
        block(takes.release(block(connect(BLOCKING)), [takes.Release(take.claim, "retry")]))
        take.end("lost")
        raise Died


@pytest.fixture(params=["def", "async def"])
def handle(request, in_handler):  # noqa: F811
    """Runs `work(step, chat)`, a coroutine function, in each kind of handler, with that kind's functions."""

    def awaitable(function):
        async def call(*args, **kwargs):
            return function(*args, **kwargs)

        return call

    def handle(work, **options):
        async def awaiting():
            return await work(fleet.astep, fleet.achat)

        def blocking():
            return block(work(awaitable(fleet.step), awaitable(fleet.chat)))

        return in_handler(blocking if request.param == "def" else awaiting, **options)

    return handle


@pytest.fixture
def journal(shared_redis):
    """The stored journal of a task."""

    def journal(task):
        keys = shared_redis.client.keys(f"*:j:{task.id}")
        return shared_redis.client.hgetall(keys[0]) if keys else {}

    return journal

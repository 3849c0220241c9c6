import pytest

from tests.llm.conftest import chat, in_handler  # noqa: F401
from tests.memory.strict import strictly


@pytest.fixture(autouse=True)
def memory(configure, model):
    """Turns memory on, with a strict model that echoes. Call it to change keys of MEMORY."""

    def memory(**keys):
        configure(MEMORY={"ENABLED": True, **keys})

    memory()
    model.script = strictly(lambda request: f"re: {request['messages'][-1]['content']}"[:50])
    return memory


@pytest.fixture
def shown(model):
    """The contents of the messages in the latest request."""
    return lambda: [each["content"] for each in model.requests[-1]["messages"]]


@pytest.fixture
def keys(shared_redis, settings):
    return lambda pattern="*": shared_redis.client.keys(f"as:{{{settings.AGENTSPACES['GROUP']}}}:{pattern}")

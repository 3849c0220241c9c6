import pytest

from agentspaces_django.tasks import sending
from agentspaces_django.trust import tokens
from agentspaces_django.web.mcp import catalogue, http
from tests.api.agents import kitchen
from tests.api.calling import allow, serving
from tests.mcp.agents import office
from tests.mcp.calling import PATH, VERSIONS, connected


@pytest.fixture(scope="package")
def host():
    with serving("asgi") as found:
        yield found


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(catalogue, "WATCH_INTERVAL", 0.02)
    monkeypatch.setattr(http, "RECHECK", 0.02)
    monkeypatch.setattr(tokens, "BELIEVED_FOR", 0.02)


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def token(user):
    return tokens.issue(user)


@pytest.fixture
def gate(run):
    """Runs the kitchen and the office, and exports all but the inspector."""
    gate, agents = kitchen()
    allow("local/cook", "local/helper", "local/forecaster", "local/adder", surface="mcp")
    run(*agents, *office())
    yield gate
    gate.set()


@pytest.fixture
def connect(host, version, token):
    return lambda **options: connected(f"http://{host}{PATH}", version, token, **options)


@pytest.fixture
def sent(monkeypatch):
    """The ids of the tasks that this process has written."""
    ids, check = [], sending._check_grants

    async def note(store, drafts):
        await check(store, drafts)
        ids.extend(draft.header.id for draft in drafts)

    monkeypatch.setattr(sending, "_check_grants", note)
    return ids

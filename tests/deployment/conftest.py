import pytest

from agentspaces_django import agent, take
from tests.deployment.load import Parcel
from tests.deployment.programs import find_valkey
from tests.deployment.servers import Servers, make_certificates


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def servers(request, tmp_path, certificates, settings, configure):
    """Starts Redis servers; or Valkey's, if that is its parameter."""
    program = find_valkey() if getattr(request, "param", "redis") == "valkey" else None
    with Servers(tmp_path, certificates, settings.AGENTSPACES["GROUP"], program) as started:
        yield started


@pytest.fixture
def courier(servers, declared):
    @agent
    class Courier:
        @take(result_space=None)
        async def carry(self, parcel: Parcel) -> int:
            return parcel.number

    return Courier

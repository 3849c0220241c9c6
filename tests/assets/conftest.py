import os

import pytest

from tests.admin.conftest import staff  # noqa: F401
from tests.assets.postgres import postgres_server
from tests.programs import NO_POSTGRES, find_postgres
from tests.trust.conftest import tidy, visitor  # noqa: F401


@pytest.fixture(scope="session")
def postgres():
    if not (programs := find_postgres()):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(NO_POSTGRES)
    with postgres_server(programs) as server:
        yield server

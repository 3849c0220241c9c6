import os

import pytest

from tests.admin.conftest import staff  # noqa: F401
from tests.assets.postgres import find_postgres, postgres_server
from tests.trust.conftest import tidy, visitor  # noqa: F401


@pytest.fixture(scope="session")
def postgres():
    if not (programs := find_postgres()):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Install PostgreSQL with pgvector 0.8 or later, or micromamba, which then fetches both.")
    with postgres_server(programs) as server:
        yield server

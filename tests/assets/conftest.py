from tests.admin.conftest import staff  # noqa: F401
from tests.trust.conftest import tidy, visitor  # noqa: F401

from tests.trust.conftest import tidy, visitor

__all__ = ["tidy", "visitor"]

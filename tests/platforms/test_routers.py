from tests.platforms.project.routers import FleetRouter
from tests.test_checks import check


class WholeApp:
    def db_for_write(self, model, **hints):
        return "fleet" if model._meta.app_label == "agentspaces_django" else None


def test_a_router_that_parts_tokens_from_their_users_fails_the_check(settings):
    settings.DATABASE_ROUTERS = [WholeApp()]
    assert "agentspaces.E005" in check()

    settings.DATABASE_ROUTERS = [FleetRouter()]
    assert check() == ""

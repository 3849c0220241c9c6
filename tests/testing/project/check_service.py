"""A project that has the model service on. Each name says how the test must end."""

from io import StringIO

import pytest
from django.core.management import call_command
from shop.agents import Errand

from agentspaces_django import agent, fleet, take
from agentspaces_django.exceptions import BudgetExceeded
from agentspaces_django.models import Budget
from agentspaces_django.serving.catalog import Upstream
from agentspaces_django.testing import ScriptedModel
from agentspaces_django.web.models.views import serve


class Elsewhere:
    def models(self):
        return ["any"]

    def upstreams(self, model):
        return [Upstream("own", "http://provider.invalid/v1")]


@pytest.fixture(autouse=True)
def service(settings):
    def service(**server):
        on = {"MODEL": "any", "MODEL_CLIENT": {"ENABLED": True}, "MODEL_SERVER": {"ENABLED": True, **server}}
        settings.AGENTSPACES = settings.AGENTSPACES | on

    service()
    return service


@pytest.fixture
def post(fleet_test, rf, admin_user):
    call_command("fleet", "allow", "models", "any", stdout=StringIO())
    call_command("fleet", "token", admin_user.username, stdout=(token := StringIO()), stderr=StringIO())
    body = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}
    headers = {"Authorization": f"Bearer {token.getvalue().strip()}"}
    return lambda: serve(rf.post("/", body, "application/json", headers=headers), "chat/completions")


def test_passes_with_usage_and_budgets(fleet_test):
    @agent
    class Asker:
        @take(result_space=None)
        def ask(self, errand: Errand):
            return fleet.chat("Hi", stream=True).text

    fleet_test.model.reply("One two")
    assert fleet.call(Errand()) == "One two"
    assert fleet.usage(agent="asker", provider="default").output_tokens == 2
    Budget.objects.create(scope="group", amount=1, unit="tokens", period="day")
    with pytest.raises(BudgetExceeded):
        fleet.chat("Hi")


def test_passes_on_loopback(settings):
    with ScriptedModel("Hello") as model:
        settings.AGENTSPACES = settings.AGENTSPACES | {"PROVIDERS": {"default": {"BASE_URL": model.base_url}}}
        assert fleet.chat("Hi").text == "Hello"


def test_passes_over_http(fleet_test, post):
    fleet_test.model.reply("One", "Two")
    assert [b"One" in post().content, b"Two" in post().content] == [True, True]
    assert fleet.usage().calls == 2


def test_fails_by_chat():
    fleet.chat("refused")


def test_fails_by_a_servers_own_catalog(fleet_test, service, post):
    service(CATALOG="check_service.Elsewhere")
    fleet_test.join()
    post()

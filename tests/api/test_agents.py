import pytest

from agentspaces_django.agents.cards import card_of
from agentspaces_django.agents.directory import publish
from agentspaces_django.agents.registry import registry
from agentspaces_django.conf import settings
from agentspaces_django.group import connect
from agentspaces_django.models import AllowlistEntry, SpaceRule
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.tasks.outcomes import header_of
from tests.api.agents import Order
from tests.api.calling import SQUARE, allow, problem


@pytest.fixture
def twins(configure):
    """Two other peers have each published an agent with the name of this peer's squarer."""
    for peer in ["east", "west"]:
        configure(PEER=peer)
        block(publish(block(connect(BLOCKING)), [card_of(registry().agents["squarer"])]))
    configure(PEER="local")


def addressee(response):
    return block(header_of(block(connect(BLOCKING)), response.json()["id"])).to


def test_allowlisted_agents_are_listed_in_pages_with_their_schemas(api):
    allow("*", surface="mcp")
    first = api.get("agents/?limit=1").json()
    second = api.get(first["next"]).json()
    [cook], [helper] = first["results"], second["results"]

    assert (first["count"], second["next"]) == (2, None)
    assert cook == api.get("agents/cook/").json() == api.get("agents/local/cook/").json()
    assert (cook["agent"], cook["description"], cook["live"]) == ("local/cook", "Cooks a dish", True)
    assert cook["takes"][0]["input_schema"] == Order.model_json_schema()
    assert [each["result_schema"] for each in helper["takes"]] == [{"type": "null"}, {"type": "string"}]
    assert {each["type"]: each["where"] for each in helper["takes"]} == {"Dry": [], "Wash": ["plates < 10"]}


def test_nothing_is_offered_until_it_is_allowed_or_after_it_is_removed(caller, user):
    api = caller(user)
    assert (api.get("agents/").json()["count"], api.post("tasks/", json=SQUARE).status_code) == (0, 404)

    allow("local/squarer")
    assert api.get("agents/squarer/").json()["live"] is False
    task_id = api.post("tasks/", json=SQUARE).json()["id"]

    AllowlistEntry.objects.get(surface="api", name="local/squarer", group=settings().group).delete()
    assert api.post("tasks/", json=SQUARE).status_code == 404
    assert api.get(f"tasks/{task_id}/").json()["status"] == "queued"


def test_a_type_reaches_no_other_agent_and_no_handler_that_needs_tags(api):
    for name in ["cook", "helper"]:
        refused = api.post("tasks/", json={"agent": name, "type": "Audit", "input": {}})
        assert problem(refused) == (400, "invalid", "type")
    assert problem(api.post("tasks/", json={"type": "Audit", "input": {}})) == (400, "invalid", "agent")


def test_a_shared_name_means_only_an_allowlisted_agent(twins, caller, user):
    api = caller(user)
    allow("west/*")
    assert addressee(api.post("tasks/", json=SQUARE)) == "west/squarer"
    for name in ["east/squarer", "local/squarer"]:
        assert api.post("tasks/", json=SQUARE | {"agent": name}).status_code == 404

    allow("east/squarer")
    assert problem(api.post("tasks/", json=SQUARE)) == (400, "invalid", "agent")

    allow("*")
    assert addressee(api.post("tasks/", json=SQUARE)) == "local/squarer"


def test_an_agent_that_only_another_peer_runs_goes_to_that_peer(twins, configure, caller, user):
    configure(AGENTS=["asker"])
    allow("*")
    allow("east/*", allowed=False)

    assert addressee(caller(user).post("tasks/", json=SQUARE)) == "west/squarer"


def test_a_space_that_this_peer_may_not_write_to_is_a_403(caller, user):
    allow("*")
    SpaceRule.objects.create(name="work", admission="allowlist")

    assert problem(caller(user).post("tasks/", json=SQUARE)) == (403, "permission_denied")

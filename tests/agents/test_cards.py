import pytest

from agentspaces_django.agents.cards import Skill
from agentspaces_django.exceptions import InvalidInput


@pytest.mark.parametrize("schema", [{"$ref": "#/$defs/Gone"}, {"type": "nonsense"}, {"$ref": "#"}])
def test_a_schema_that_another_peer_got_wrong_is_a_plain_error(schema):
    with pytest.raises(InvalidInput, match="schema of Order on this agent's card is not valid"):
        Skill("ship", "", "work", "Order", schema, {}, {}, []).encode({})

import json
import secrets

import pytest

from agentspaces_django import agent, fleet, take
from agentspaces_django.agents.cards import card_of, decode_deck, encode_deck
from agentspaces_django.agents.registry import registry
from agentspaces_django.models import AllowlistEntry, Fleet
from agentspaces_django.space.verdicts import TAKE
from tests.support import until
from tests.trust.parts import Job, admit, grant, store


@pytest.fixture
def pair():
    @agent
    class Left:
        @take
        def file(self, job: Job) -> int: ...

    @agent
    class Right:
        @take
        def file(self, job: Job) -> int: ...

    return Left, Right


def offered(*names):
    return lambda: [each["function"]["name"][6:] for each in fleet.tools().definitions()] == list(names)


def test_the_allowlist_bounds_the_tools_and_an_exclusion_wins(run, pair):
    run(*pair)
    rows = AllowlistEntry.objects.filter(group=store().keyring.group)
    assert offered("left", "right")()

    rows.create(surface="tools", name="local/left", allowed=False)
    rows.create(surface="tools", name="local/left")
    until(offered("right"))
    rows.delete()
    Fleet.start(store().keyring.group)  # As every `migrate` does.
    rows.create(surface="api", name="*")
    until(offered())
    rows.create(surface="tools", name="local/left")
    until(offered("left"))
    rows.update(name="local/*")
    until(offered("left", "right"))


def test_an_agent_that_may_not_take_is_no_tool(run, pair):
    admit("allowlist"), grant("local/right", TAKE)
    run(*pair)

    assert offered("right")()


def test_only_attested_cards_become_tools_when_that_is_required(run, pair, configure):
    configure(AGENT_KEYS={"left": secrets.token_hex()}, TOOLS={"REQUIRE_ATTESTED": True})
    run(*pair)

    assert {card.name: card.attested for card in fleet.agents()} == {"left": True, "right": False}
    assert offered("left")()


def test_an_attestation_holds_for_one_card_of_one_peer(pair, configure):
    configure(AGENT_KEYS={"left": secrets.token_hex()})
    deck = encode_deck([card_of(registry().agents["left"])])
    [item] = json.loads(deck)
    altered = json.dumps([item | {"card": item["card"].replace('"left"', '"right"')}]).encode()

    assert decode_deck("local", deck)[0].attested
    assert not decode_deck("other", deck)[0].attested
    assert not decode_deck("local", altered)[0].attested

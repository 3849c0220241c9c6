import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from pydantic import BaseModel, Field

from agentspaces_django import agent, fleet, take
from agentspaces_django.discovery import index, vectors
from agentspaces_django.discovery.tools import DiscoveryTools
from agentspaces_django.exceptions import InvalidInput
from agentspaces_django.models import Admission, SpaceRule
from agentspaces_django.tools.agents import FleetTools
from agentspaces_django.tools.offers import offers_of
from tests.admin.conftest import staff  # noqa: F401
from tests.support import until

from .parts import TRADES, Job, allow, ask, cards_embedded, trades, worker


def found(question, **options):
    return [each.name for each in fleet.find_agents(question, **options)]


def restart():
    """What is left is what a new process would find."""
    index._searchers.clear()


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("I need a translation of this document", "translator"),
        ("WEATHER tomorrow?", "forecaster"),
        ("reconciling an invoce", "bookkeeper"),
        ("proofread this", "proofreader"),
    ],
)
def test_the_default_embedder_sees_through_endings_case_and_typos(run, question, name):
    run(*trades())
    assert found(question)[0] == name


async def test_a_match_says_how_to_reach_the_agent(run):
    await asyncio.to_thread(run, *trades())
    [match] = await fleet.afind_agents("translate", limit=1)
    assert (match.agent, match.tool) == ("local/translator", "fleet_translator")
    assert match.description == TRADES["translator"]
    assert 0 < match.score <= 1
    assert (await fleet.acall(Job(), 10, to=match.agent))["by"] == "translator"


def test_text_without_spaces_or_accents_is_found(run):
    run(worker("a", "日本語の文書を翻訳します"), worker("b", "Résumé écrit"), worker("c", "天気を予報します"))
    assert (found("翻訳して")[0], found("resume")[0]) == ("a", "b")


def test_a_word_on_every_card_counts_for_little(run):
    run(*(worker(f"a{n}", "Customer account service") for n in range(5)), worker("z", "Refunds, for anyone"))
    assert found("customer refund")[0] == "z"


def test_nothing_in_common_finds_nothing(run):
    assert found("anyone there?") == []
    run(*trades())
    assert found("zzz") == found("the") == found("?!\ud800") == []


@pytest.mark.parametrize("arguments", [("",), (" ",), (None,), ("x", 0), ("x", "3")])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InvalidInput, match=r"question|limit"):
        fleet.find_agents(*arguments)


def test_code_gets_each_agent_once_and_a_model_each_handler(run, configure):
    class Parcel(BaseModel):
        code: str = Field(description="The barcode on the label")

    @agent(description="Handles shipping.")
    class Post:
        @take
        def send(self, job: Job) -> None: ...

        @take
        def trace(self, parcel: Parcel) -> None: ...

    configure(DISCOVERY_TOOLS={"AGENTS": True})
    run(Post)
    assert [each.tool for each in fleet.find_agents("shipping barcode")] == ["fleet_post_trace"]
    result = ask(fleet.discovery_tools(), "find_fleet_agents", question="shipping barcode", limit=None)
    assert [each["tool"] for each in result["agents"]] == ["fleet_post_trace", "fleet_post_send"]


def test_an_agent_does_not_find_itself(run):
    @agent(description="Translates with help.")
    class Lead:
        @take
        def lead(self, job: Job) -> list:
            return found("translates")

    run(Lead, worker("translator", "Translates."))
    assert fleet.call(Job(), 10, to="lead") == ["translator"]


def test_search_follows_the_allowlist_and_admission(run):
    run(*trades())
    assert found("translates")[0] == "translator"
    row = allow("local/translator", allowed=False)
    until(lambda: "translator" not in found("translates"))
    row.delete()
    until(lambda: "translator" in found("translates"))
    SpaceRule.objects.create(name="work", admission=Admission.ALLOWLIST)
    until(lambda: found("translates") == [])


def test_each_surface_has_its_own_allowlist_and_the_same_names(run, configure):
    configure(DISCOVERY_TOOLS={"AGENTS": True})
    run(worker("a.b", "Translates."), worker("a_b", "Translates."))
    names = {each.name: each.tool for each in fleet.find_agents("translates")}
    outside = DiscoveryTools("mcp")
    assert ask(outside, "find_fleet_agents", question="translates") == {"agents": []}
    allow("local/a_b", "mcp")
    [seen] = until(lambda: ask(outside, "find_fleet_agents", question="translates")["agents"])
    assert seen["tool"] == names["a_b"] != names["a.b"]
    assert ask(FleetTools(surface="mcp", owner="7"), names["a_b"]) == {"by": "a_b", "owner": "7"}
    assert "no tool" in ask(FleetTools(surface="mcp"), names["a.b"])["error"]


def test_what_a_card_says_is_cleaned_and_capped(run, configure):
    class Odd(BaseModel):
        description: str = Field("\x01", description="In\x1b\u202eput" + "y" * 5000)

    configure(DISCOVERY_TOOLS={"AGENTS": True})
    run(worker("odd", "Trans\x00la\u200btes\U000e0041. " + "x" * 5000, Odd))
    [seen] = ask(fleet.discovery_tools(), "find_fleet_agents", question="translates")["agents"]
    assert seen["description"] == ("Translates. " + "x" * 5000)[:1024]
    field = fleet.tools().definitions()[0]["function"]["parameters"]["properties"]["description"]
    assert (field["description"], field["default"]) == (("Input" + "y" * 5000)[:1024], "\x01")


def test_a_card_with_a_broken_schema_costs_only_itself(run):
    class Broken(BaseModel):
        pass

    run(*trades(), worker("broken", "Translates.", Broken))
    cards = {card.name: card for card in fleet.agents()}
    cards["broken"].skills[0].input_schema["$ref"] = "#/$defs/Missing"
    offers_of.cache_clear()
    assert found("translates", limit=1) == ["translator"]
    assert len(fleet.tools().definitions()) == 4


@pytest.mark.parametrize(
    "caps", [({"MAX_RESULT_CHARS": 400}, {}), ({}, {"MAX_RESULT_CHARS": 400})], ids=["its own", "all tools'"]
)
def test_a_long_result_is_cut_between_agents_and_says_so(run, configure, caps):
    configure(DISCOVERY_TOOLS={"AGENTS": True, **caps[0]}, TOOLS=caps[1])
    run(*(worker(f"t{n}", 'Translates "text". ' * 3) for n in range(5)))
    text = fleet.discovery_tools().call("find_fleet_agents", '{"question": "translate"}')
    assert len(text) <= 400
    assert len(json.loads(text)["agents"]) == 2
    assert json.loads(text)["truncated"].startswith("2 of 5 shown")


def test_a_card_is_embedded_once_whoever_asks_and_whenever(topics, run):
    run(*trades()[:3])
    assert (found("Say it in French"), found("Take an umbrella?")) == (["translator"], ["forecaster"])
    restart()
    assert found("Say it in French") == ["translator"]
    run(worker("billing", "Sends an invoice."))
    until(lambda: "billing" in found("What do I owe?"))
    assert sorted(cards_embedded()) == ["billing", "bookkeeper", "forecaster", "translator"]
    assert topics.asked.count("Say it in French") == 1


def test_cards_that_are_withheld_go_to_no_embedder(topics, run):
    allow("local/bookkeeper", allowed=False)
    run(*trades())
    assert found("What do I owe?") == []
    assert sorted(cards_embedded()) == ["forecaster", "proofreader", "translator"]


def test_a_second_searcher_waits_for_the_cards_that_the_first_is_embedding(topics, run):
    run(*trades())
    began, carry_on = threading.Event(), threading.Event()
    topics.trouble = lambda: (began.set(), carry_on.wait(10))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(found, "French")
        assert began.wait(10)
        restart()
        second = pool.submit(found, "umbrella")
        until(lambda: "umbrella" in topics.asked)
        carry_on.set()
        assert (first.result(), second.result()) == (["translator"], ["forecaster"])
    assert sorted(cards_embedded()) == sorted(TRADES)


def test_a_searcher_that_hangs_is_not_waited_for_for_ever(topics, run, monkeypatch):
    monkeypatch.setattr(vectors, "PATIENCE", 0.2)
    run(*trades())
    began, carry_on = threading.Event(), threading.Event()
    topics.trouble = lambda: began.is_set() or (began.set(), carry_on.wait(30))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(found, "French")
        assert began.wait(10)
        assert found("umbrella") == ["forecaster"]
        assert not first.done()
        carry_on.set()
        assert first.result() == ["translator"]


def test_a_failure_is_raised_and_holds_no_one_up(topics, run, monkeypatch):
    monkeypatch.setattr(vectors, "PATIENCE", 3600)
    run(*trades())
    topics.trouble = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        found("French")
    topics.trouble = None
    assert found("French") == ["translator"]


def test_stored_vectors_expire_and_a_damaged_one_is_made_again(topics, run, shared_redis, settings):
    run(*trades())
    found("French")
    client = redis.Redis.from_url(shared_redis.url)
    keys = client.keys(f"*{settings.AGENTSPACES['GROUP']}*vector:*")
    assert [client.ttl(key) > 86400 for key in keys] == [True] * 4
    client.set(keys[0], client.get(keys[1]))
    for _ in range(2):
        restart()
        assert found("French") == ["translator"]
    assert len(cards_embedded()) == 5


def test_embedders_share_no_vectors_and_the_console_shows_each(topics, configure, inline, staff):  # noqa: F811
    def console():
        return client.get("/admin/agentspaces_django/fleet/").text

    client = staff("view_fleet")
    trades()
    inline.join()
    assert found("French") == ["translator"]
    assert "topics/1" in console()
    assert "embedders differ" not in console()
    configure(EMBEDDER={"TYPE": "tests.discovery.parts.OtherTopics"})
    inline.join()
    assert found("French") == ["translator"]
    assert len(cards_embedded()) == 8
    assert all(each in console() for each in ("topics/1", "topics/2", "embedders differ"))

"""Runs each page's Python examples in order, as one module, on a real Redis with a scripted model."""

import sys
from types import ModuleType, SimpleNamespace
from unittest.mock import Mock

import pytest
from celery import Celery

from agentspaces_django import agent, ballot, fleet
from agentspaces_django.testing import Call
from agentspaces_django.testing.inline import fleet_test as inline_fleet
from tests.docs.pages import page


@pytest.fixture
def inline(declared, shared_redis, model, settings):
    """`fleet_test`, on the suite's database, and with no agents but the page's."""
    declared.clear()
    with inline_fleet(shared_redis.url, model, settings) as test:
        yield test


@pytest.fixture
def follow(inline, user, monkeypatch):
    """Runs pages, and gives their module. `given` stands for what they leave to the reader's project."""

    def follow(*names, **given):
        module = ModuleType("manual")
        vars(module).update(request=SimpleNamespace(user=user), **given)
        monkeypatch.setitem(sys.modules, module.__name__, module)
        for name in names:
            for block in page(name).blocks:
                if block.language == "python":  # The blank lines make a traceback point into the page.
                    exec(compile("\n" * block.line + block.code, page(name).path, "exec"), vars(module))
                    inline.join()
        return module

    yield follow
    assert inline.errors == []


def test_the_readme(follow, model):
    model.script = lambda request: "On tides"
    readme = follow("README.md")

    assert readme.task.result() == "On tides"
    assert model.requests[1]["tools"][0]["function"]["name"] == "fleet_summarizer"


def test_concepts(follow):
    concepts = follow("docs/concepts.md")

    assert concepts.triaged.urgent
    assert concepts.alert == concepts.Alert(text="An outage in the shop")


def test_agents_and_tasks(follow, model, capsys):
    model.script = lambda request: request["messages"][-1]["content"]
    tasks = follow("docs/agents.md", "docs/tasks.md")

    assert tasks.summary == tasks.Summary(text="Summarize: tides")
    assert [each.text for each in tasks.summaries] == ["Summarize: tides", "Summarize: winds"]
    assert "local/summarizer result {'text': 'Summarize: tides'}" in capsys.readouterr().out
    assert tasks.held.entry == tasks.Brief(topic="tides")


def test_models(follow, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    model.reply(Call("weather", {"city": "Brest"}), "Stay ashore.", '{"spam": true}', "Hello.")
    models = follow("docs/models.md")

    assert models.reply.text == "Stay ashore."
    assert "Gales in Brest" in model.requests[1]["messages"][-1]["content"]
    assert models.verdict == models.Verdict(spam=True)
    assert models.completion.choices[0].message.content == "Hello."


def test_workers(follow):
    workers = follow("docs/workers.md", app=Celery("shop", set_as_current=False))

    assert "agentspaces.call" in workers.app.tasks


def test_security(follow):
    assert follow("docs/security.md").OfficeHours().permits("local", None, "space-take", "work")


def test_the_reference(follow):
    assert follow("docs/reference.md").fleet is fleet


class TestCoordination:
    @pytest.fixture
    def manual(self, follow):
        return follow("docs/coordination.md", AuditRow=Mock())

    @pytest.fixture
    def work(self):
        return fleet.space("work")

    def test_reactions(self, manual, work, inline):
        for amount in (10, 5000):
            work.write(manual.Refund(amount=amount))
            work.take(manual.Refund).complete()
        inline.drain()

        [audited] = manual.AuditRow.objects.get_or_create.call_args_list
        assert audited.kwargs["defaults"] == {"amount": 5000}

    def test_votes(self, manual, work, inline, model):
        for name in ("second", "third"):
            agent(name=name)(type(name, (), {"vote": ballot("fix:")(lambda self, proposal: "approve")}))
        model.reply("Approve.")
        work.write(manual.Finding(finding_id="7", title="the leak"))
        inline.drain()

        assert fleet.votes.decision("fix:7").ballots["local/judge"] == "approve"
        assert work.read(manual.Fix) == manual.Fix(finding_id="7")

    def test_aggregates(self, manual, inline, capsys):
        answer = fleet.call(manual.Story(id="login"))
        inline.drain()

        assert answer.value == 5
        assert capsys.readouterr().out == "points:login 5.0 5.0\n"

    def test_joins(self, manual, work, inline):
        work.write(manual.Page(doc_id="d", number=2, text="sea"))
        work.write(manual.Outline(doc_id="d", title="Tides", pages=2))
        work.write(manual.Page(doc_id="d", number=1, text="The "))
        inline.drain()

        assert work.read(manual.Book) == manual.Book(title="Tides", text="The sea")

    def test_reducers(self, manual, work, inline):
        fleet.submit_many([manual.Payment(account="acme", amount=amount) for amount in (3, 4)])
        inline.drain()

        assert work.read(manual.Balance, where="account = acme").total == 7

    def test_auctions(self, manual, model):
        model.reply("Twice a day.")

        assert fleet.call(manual.Question(text="How often?"), timeout=20) == "Twice a day."
        assert model.requests[0]["model"] == "small"

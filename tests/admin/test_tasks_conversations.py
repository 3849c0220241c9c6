import pytest
from django.contrib.admin.models import LogEntry

from agentspaces_django import fleet
from agentspaces_django.admin.pages import url
from agentspaces_django.admin.tasks import conversations
from tests.admin import task_scenes
from tests.admin.task_scenes import text_of

operator, raw = task_scenes.operator, task_scenes.raw


@pytest.fixture
def talk(configure, model, user):
    configure(MEMORY={"ENABLED": True})
    model.script = lambda request: f"Heard {request['messages'][-1]['content']}"
    for prompt in ("one", "two"):
        fleet.chat(prompt, conversation="support", owner=user)
    fleet.chat("three", conversation="billing")
    [record] = fleet.conversations(user)
    return record


def test_the_list_is_searched_by_id_and_owner(talk, operator, user):
    def found(text):
        page = operator.get(url("conversations"), {"q": text}).context["page"]
        return [each.name for each in page]

    assert found("") == ["billing", "support"]
    assert found("SUPP") == found(user.username) == ["support"]
    assert found("nothing") == []


def test_the_transcript_has_the_latest_turns_in_order(talk, operator, monkeypatch):
    page = url("conversation", talk.digest)
    assert "user one assistant Heard one user two assistant Heard two" in text_of(operator.get(page))
    monkeypatch.setattr(conversations, "MOST_TURNS", 1)
    assert "The latest 1 turn user two" in text_of(operator.get(page))


def test_erasing_asks_first_and_deletes_from_redis(talk, operator, user, raw):
    page, key = url("conversation_erase", talk.digest), f"{raw.prefix}talk:{talk.digest}"
    assert operator.get(page).status_code == 405
    assert "Erase conversation support?" in text_of(operator.post(page))
    assert raw.redis.exists(key)
    operator.post(page, {"confirmed": 1})
    assert (raw.redis.exists(key), fleet.conversations(user)) == (0, [])
    assert len(fleet.conversation("billing").messages()) == 2
    assert LogEntry.objects.get(user=operator.user).object_repr == "Conversation support"
    assert operator.get(url("conversation", talk.digest)).status_code == 404

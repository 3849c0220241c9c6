import datetime

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from agentspaces_django import fleet
from agentspaces_django.runtime import conversation_records, worker
from agentspaces_django.runtime.conversation_records import rows
from agentspaces_django.space import conversations
from tests.support import until


@pytest.fixture
def housekeeper(run, monkeypatch):
    monkeypatch.setattr(worker, "CHORE_INTERVAL", 0.05)
    return run


def test_a_chat_makes_no_query(user):
    fleet.chat("loads the keys", conversation="c", owner=user)
    with CaptureQueriesContext(connection) as queries:
        fleet.chat("a", conversation="c", owner=user)
        fleet.chat("a", conversation="new", owner=user)
    assert list(queries) == []


@pytest.mark.parametrize("aware", [True, False])
def test_a_listing_is_current_without_a_worker(aware, settings, user):
    settings.USE_TZ = aware
    for name in ("a", "b", "a"):
        fleet.chat("hello", conversation=name, owner=user)

    first, second = fleet.conversations(user)
    assert [(each.id, each.turns, each.owner) for each in (first, second)] == [
        ("a", 2, str(user.pk)),
        ("b", 1, str(user.pk)),
    ]
    assert first.size == 2 * second.size
    assert first.created <= second.created <= first.updated <= timezone.now()
    assert abs(first.expires - first.updated - datetime.timedelta(days=1)).total_seconds() < 30


def test_a_listing_inside_a_transaction_is_current_and_writes_nothing(user, monkeypatch):
    for module in (conversations, conversation_records):
        monkeypatch.setattr(module, "MOST_ITEMS", 2)
    fleet.chat("a", conversation="old", owner=user)
    fleet.conversations(user)
    for name in ("a", "b", "c", "old"):
        fleet.chat("a", conversation=name, owner=user)
    fleet.chat("a", conversation="ownerless")

    with transaction.atomic(), CaptureQueriesContext(connection) as queries:
        found = {each.id: each.turns for each in fleet.conversations(user)}
    assert found == {"a": 1, "b": 1, "c": 1, "old": 2}
    assert [each["sql"].split()[0] for each in queries] == ["SELECT"]


def test_a_worker_writes_the_rows_and_prunes_them(memory, housekeeper, keys, shared_redis):
    housekeeper()
    for turns in (1, 2):
        fleet.chat("a", conversation="c")
        until(lambda turns=turns: rows().filter(name="c", turns=turns).exists())
    until(lambda: not keys("changes"))

    rows().update(expires=timezone.now())
    assert fleet.conversations() == []
    until(lambda: not rows().exists())


def test_a_row_goes_when_its_conversation_expires(memory, housekeeper):
    memory(TTL="1s")
    fleet.chat("a", conversation="c")
    assert fleet.conversations()
    housekeeper()
    until(lambda: not rows().exists())
    assert fleet.conversation("c").messages() == []


def test_erasing_deletes_the_row_at_once(keys):
    fleet.chat("a", conversation="c")
    assert fleet.conversations()
    fleet.conversation("c").erase()
    assert not rows().exists() and not keys("talk:*")


def test_a_row_that_a_rollback_brings_back_goes_again(housekeeper):
    fleet.chat("a", conversation="c")
    fleet.conversations()
    with transaction.atomic():
        fleet.conversation("c").erase()
        transaction.set_rollback(True)
    assert rows().exists()

    housekeeper()
    until(lambda: not rows().exists())

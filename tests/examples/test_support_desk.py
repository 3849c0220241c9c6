from decimal import Decimal
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.db import transaction

from agentspaces_django import current_take, fleet
from agentspaces_django.exceptions import TaskLost
from agentspaces_django.testing import Call
from examples.scripts import asked
from examples.scripts.support_desk import reply

BROKEN = "My kettle arrived broken."
REFUNDED = "We are sorry. Your refund is on its way."


@pytest.fixture
def desk(example, monkeypatch, user):
    """The app, whose models can be imported only now, with an order and the keys sent to its provider."""
    example("support_desk")
    models, payments, tickets = (
        import_module(f"examples.support_desk.{name}") for name in ("models", "payments", "tickets")
    )
    order = models.Order.objects.create(customer=user, item="kettle", price="42.50")
    desk = SimpleNamespace(order=order, keys=[], after_paying=lambda: None, tickets=models.Ticket.objects)
    desk.open = lambda text: tickets.open_ticket(order, text)
    desk.paid = lambda: [each.amount for each in models.Payout.objects.all()]
    pay = payments.pay

    def watched(amount, idempotency_key):
        desk.keys.append(idempotency_key)
        payout = pay(amount, idempotency_key)
        desk.after_paying()
        return payout

    monkeypatch.setattr(payments, "pay", watched)
    return desk


def shown(ticket):
    """What the owner's browser ends up with."""
    text = ""
    for event in fleet.task(ticket.task).events():
        text = "" if event.type == "restarted" else text + (event.data if event.type == "token" else "")
    return text


def test_a_ticket_is_researched_refunded_answered_and_closed(desk, fleet_test):
    ticket = desk.open(BROKEN)
    fleet_test.drain()

    ticket.refresh_from_db()
    assert (ticket.topic, ticket.reply, ticket.state) == ("damage", REFUNDED, "closed")
    assert (shown(ticket), desk.paid(), fleet_test.errors) == (REFUNDED, [Decimal("42.50")], [])
    assert fleet.task(ticket.task).result().notes == [
        "Order: kettle, $42.50.",
        "Policy: Goods that arrive damaged are refunded in full.",
        "Earlier tickets: []",
    ]


def test_the_reply_is_streamed_by_a_task_that_the_customer_owns(desk, fleet_test, user):
    owners = []
    desk.after_paying = lambda: owners.append(current_take().owner)
    ticket = desk.open(BROKEN)

    tokens = [each.data for each in fleet.task(ticket.task).events() if each.type == "token"]
    assert (owners, "".join(tokens)) == ([str(user.pk)], REFUNDED)


def test_a_rolled_back_ticket_starts_nothing(desk, fleet_test):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        ticket = desk.open(BROKEN)
        raise ZeroDivisionError

    assert (fleet_test.drain(), desk.tickets.count(), fleet_test.model.requests) == (0, 0, [])
    with pytest.raises(TaskLost):
        fleet.task(ticket.task).result()


def test_a_crash_after_the_refund_does_not_run_it_again(desk, fleet_test):
    fleet_test.crash(after_tools=1)
    ticket = desk.open(BROKEN)
    fleet_test.drain()

    assert [each.attempt for each in fleet.task(ticket.task).events() if each.type == "started"] == [1, 2]
    assert (len(desk.keys), desk.paid(), shown(ticket)) == (1, [Decimal("42.50")], REFUNDED)
    # Triage, three researchers, two turns of the reply and three judges, as without a crash.
    assert len(fleet_test.model.requests) == 9


@pytest.mark.parametrize("fault", ["crash", "timeout"])
def test_a_fault_in_the_middle_of_the_refund_runs_it_again_and_pays_once(desk, fleet_test, fault):
    def fail():
        desk.after_paying = lambda: None
        if fault == "crash":
            fleet_test.crash_now()
        raise TimeoutError

    desk.after_paying = fail
    ticket = desk.open(BROKEN)
    fleet_test.drain()

    first, second = desk.keys
    assert (first, desk.paid(), shown(ticket)) == (second, [Decimal("42.50")], REFUNDED)
    assert len(fleet_test.model.requests) == 9


def test_a_model_that_asks_twice_gets_one_refund(desk, fleet_test):
    def twice(request):
        answer = reply(request)
        return [answer, answer] if isinstance(answer, Call) else answer

    fleet_test.model.script = twice
    desk.open(BROKEN)
    fleet_test.drain()

    assert (len(desk.keys), desk.paid()) == (1, [Decimal("42.50")])


def test_the_model_chooses_neither_the_order_nor_the_amount(desk, fleet_test):
    desk.open(BROKEN)
    fleet_test.drain()

    [tool] = next(each["tools"] for each in fleet_test.model.requests if each.get("tools"))
    assert tool["function"]["parameters"]["properties"] == {}


def test_a_reply_that_the_judges_cannot_grade_is_escalated(desk, fleet_test):
    fleet_test.model.script = lambda request: "Hm." if "kind" in asked(request)[0] else reply(request)
    desk.open(BROKEN)

    fleet_test.drain()
    assert desk.tickets.get().state == "answered"
    fleet_test.drain(time_out=True)
    assert desk.tickets.get().state == "escalated"


def test_only_the_customer_opens_a_ticket(desk, client, settings, user, make_user):
    settings.ROOT_URLCONF = "examples.support_desk.urls"
    url = f"/orders/{desk.order.pk}/tickets/"
    client.force_login(make_user())
    assert client.post(url, {"text": BROKEN}).status_code == 404
    client.force_login(user)
    assert client.post(url, {"text": ""}).status_code == 400

    watch = client.post(url, {"text": BROKEN}).json()["watch"]

    ticket = desk.tickets.get()
    assert (watch, shown(ticket)) == (f"/agentspaces/ws/tasks/{ticket.task}/", REFUNDED)

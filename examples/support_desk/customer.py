"""What `python -m examples support_desk` does: one customer writes three tickets."""

from django.contrib.auth import get_user_model

from agentspaces_django import fleet

from .entries import Verdict
from .models import Order, Payout, Ticket
from .tickets import open_ticket


def follow(ticket: Ticket) -> None:
    """Reads the events that a browser gets from the WebSocket."""
    print(repr(ticket.text))
    text = ""
    for event in fleet.task(ticket.task).events():
        if event.type == "token":
            text += event.data
        elif event.type == "restarted":
            text = ""
        elif event.type == "tool" and event.data["status"] != "started":
            print(f"    {event.data['name']}: {event.data['status']}")
    print(f"    {text!r}")
    [verdict] = fleet.space("work").read_all(Verdict, where=f"ticket_id = {ticket.pk}", timeout=None)
    ticket.refresh_from_db()
    print(f"    {ticket.topic}, {ticket.state}, {verdict.tally}")


def visit() -> None:
    customer = get_user_model().objects.create_user("customer")
    kettle = Order.objects.create(customer=customer, item="kettle", price="42.50")
    lamp = Order.objects.create(customer=customer, item="lamp", price="18.00")
    follow(open_ticket(kettle, "My kettle arrived broken."))
    follow(open_ticket(kettle, "It is still broken. Refund it again."))
    follow(open_ticket(lamp, "Where is my lamp?"))
    print("Paid out:", ", ".join(map(str, Payout.objects.all())) or "nothing")

from django.db import transaction

from agentspaces_django import fleet

from .entries import Enquiry
from .models import Order, Ticket


@transaction.atomic
def open_ticket(order: Order, text: str) -> Ticket:
    """The row and the task commit together, so no agent looks for a ticket that was rolled back."""
    ticket = Ticket.objects.create(order=order, text=text)
    ticket.task = fleet.submit(Enquiry(ticket_id=ticket.pk), owner=order.customer).id
    ticket.save(update_fields=["task"])
    return ticket

from functools import partial
from typing import Literal, get_args

from agentspaces_django import (
    Decision,
    Proposal,
    Retry,
    agent,
    ballot,
    current_take,
    fleet,
    on_decision,
    propose,
    take,
)
from agentspaces_django.exceptions import ToolError

from . import payments
from .entries import Enquiry, Lookup, Reply, Source, Topic, Unsorted, Verdict
from .models import Order, Ticket

POLICY = {
    "damage": "Goods that arrive damaged are refunded in full.",
    "delivery": "Delivery takes up to ten days. A late parcel is not refunded.",
    "other": "A person answers anything else within two days.",
}


def refund(order_id: int) -> str:
    """Refunds the customer's order in full."""
    # A call that was cut off runs again with its key, and a new call has another. The first to put its
    # key on the order may go on, and the provider pays that key once.
    key = current_take().idempotency_key
    if not Order.objects.filter(pk=order_id, refund_key__in=["", key]).update(refund_key=key):
        raise ToolError("This order has a refund already.")
    try:
        return f"Refunded {payments.pay(Order.objects.get(pk=order_id).price, idempotency_key=key)}."
    except OSError as error:
        # The money may have gone. Any other exception would go to the model, and end this call for good.
        raise Retry from error


@agent
class Desk:
    """Answers a ticket."""

    @take
    def answer(self, enquiry: Enquiry) -> Reply:
        ticket = Ticket.objects.get(pk=enquiry.ticket_id)
        topic = fleet.call(Unsorted(text=ticket.text))
        lookups = [Lookup(ticket_id=ticket.pk, topic=topic, source=source) for source in get_args(Source)]
        notes = fleet.gather(fleet.submit_many(lookups))
        # The model cannot choose the order or the amount, whatever the customer has told it.
        tools = [partial(refund, ticket.order.pk)] if topic == "damage" else []
        system = "\n".join(["Reply to the customer, going by these notes.", *notes])
        text = fleet.chat(ticket.text, system=system, tools=tools, stream=True).text
        Ticket.objects.filter(pk=ticket.pk).update(topic=topic, reply=text, state=Ticket.State.ANSWERED)
        refunded = bool(Order.objects.get(pk=ticket.order.pk).refund_key)
        return Reply(ticket_id=ticket.pk, question=ticket.text, notes=notes, refunded=refunded, text=text)


@agent
class Triage:
    """Says what a ticket is about."""

    @take
    def sort(self, ticket: Unsorted) -> Topic:
        topic: Topic = fleet.chat(ticket.text, system="What is this ticket about?", output=Topic).parsed
        return topic


def research(ticket: Ticket, records: str) -> str:
    return fleet.chat(ticket.text, system=f"Note what bears on this ticket in these records.\n{records}").text


@agent
class OrderResearcher:
    @take(where="source = order")
    def look(self, lookup: Lookup) -> str:
        ticket = Ticket.objects.get(pk=lookup.ticket_id)
        return research(ticket, f"Order: {ticket.order}.")


@agent
class PolicyResearcher:
    @take(where="source = policy")
    def look(self, lookup: Lookup) -> str:
        return research(Ticket.objects.get(pk=lookup.ticket_id), f"Policy: {POLICY[lookup.topic]}")


@agent
class HistoryResearcher:
    @take(where="source = history")
    def look(self, lookup: Lookup) -> str:
        ticket = Ticket.objects.get(pk=lookup.ticket_id)
        earlier = Ticket.objects.filter(order=ticket.order, pk__lt=ticket.pk).order_by("-pk")[:5]
        return research(ticket, f"Earlier tickets: {[each.text for each in earlier]}")


@agent
class Supervisor:
    """Closes a ticket whose reply the judges pass, and leaves any other to a person."""

    @propose(prefix="reply:", key="ticket_id", options=["pass", "fail"], quorum=3)
    def ask(self, reply: Reply) -> str:
        return (
            f"Ticket: {reply.question}\nNotes: {reply.notes}\nRefunded: {reply.refunded}\nReply: {reply.text}"
        )

    @on_decision("reply:")
    def settle(self, decision: Decision) -> Verdict:
        state = Ticket.State.CLOSED if decision.winner == "pass" else Ticket.State.ESCALATED
        verdict = Verdict(ticket_id=decision.subject["ticket_id"], tally=decision.tally)
        Ticket.objects.filter(pk=verdict.ticket_id).update(state=state)
        return verdict


class Judge:
    criterion: str

    @ballot("reply:")
    def grade(self, proposal: Proposal) -> str:
        system = f"Grade the reply. It passes only if it is {self.criterion}."
        grade: str = fleet.chat(proposal.question, system=system, output=Literal["pass", "fail"]).parsed
        return grade


@agent
class Accuracy(Judge):
    criterion = "true to the notes"


@agent
class Courtesy(Judge):
    criterion = "kind"


@agent
class Usefulness(Judge):
    criterion = "of use to the customer"

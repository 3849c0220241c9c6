"""Three extractors read each invoice's total. Where they differ, they vote on the candidates."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from agentspaces_django import (
    Decision,
    Motion,
    Part,
    Proposal,
    agent,
    ballot,
    fleet,
    join,
    notify,
    on_decision,
)

Amount = Annotated[str, Field(pattern=r"^[0-9]{1,6}\.[0-9]{2}$")]


class Invoice(BaseModel):
    number: str
    text: str


class Reading(BaseModel):
    number: str
    amount: Amount


class Total(BaseModel):
    number: str
    amount: Amount | None  # None if the vote stayed tied.
    how: str


class Extractor:
    approach: str

    @notify
    def read(self, invoice: Invoice) -> Reading:
        reply = fleet.chat(invoice.text, system=f"Give the amount due. {self.approach}", output=Amount)
        return Reading(number=invoice.number, amount=reply.parsed)

    @ballot("total-")
    def choose(self, proposal: Proposal) -> str:
        system = f"Choose the amount due from {' or '.join(proposal.options)}. {self.approach}"
        return str(fleet.chat(proposal.question, system=system, output=Literal[*proposal.options]).parsed)


@agent
class Skimmer(Extractor):
    approach = "Look for the word 'total'."


@agent
class Bookkeeper(Extractor):
    approach = "Work it out from the items."


@agent
class Payer(Extractor):
    approach = "Think of what you would transfer."


@agent
class Reconciler:
    @join("number", {"readings": Part(Reading, at_least=3)})
    def compare(self, invoice: Invoice, readings: list[Reading]) -> Total | Motion:
        amounts = sorted({each.amount for each in readings})
        if len(amounts) == 1:
            return Total(number=invoice.number, amount=amounts[0], how="all three read the same")
        return Motion(f"total-{invoice.number}", invoice.text, amounts, quorum=3, subject=invoice, lease="2m")

    @on_decision("total-")
    def record(self, decision: Decision) -> Total:
        return Total(
            number=decision.subject["number"], amount=decision.winner, how=f"by vote, {decision.tally}"
        )


INVOICES = [
    Invoice(number="A-1", text="Rope 30.00, paint 12.50. Total 42.50."),
    Invoice(number="A-2", text="Sail repair. Total 180.00, less a deposit of 50.00. Please pay 130.00."),
]


def main() -> None:
    work = fleet.space("work")
    for invoice in INVOICES:
        work.write(invoice)
    for invoice in INVOICES:
        same = f"number = {invoice.number}"
        [total] = work.read_all(Total, where=same, timeout=None)
        readings = sorted(each.amount for each in work.read_all(Reading, where=same))
        print(f"{invoice.number}: read as {', '.join(readings)}; {total.amount or 'undecided'} ({total.how})")

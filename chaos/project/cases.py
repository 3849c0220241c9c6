"""Agents that pass one Case through every coordinating declaration. Each path ends in an Outcome."""

import asyncio
import secrets
import time
from typing import Any

from agentspaces_django import (
    Contribution,
    Decision,
    Entries,
    Estimate,
    Motion,
    Part,
    Proposal,
    agent,
    ballot,
    bid,
    current_take,
    fleet,
    join,
    notify,
    on_decision,
    on_estimate,
    propose,
    reduce,
    take,
)

from .effects import DURATION
from .entries import Case, Claim, Evidence, Lot, Outcome, Remark, Sale, Takings

TERMS: dict[str, Any] = {"lease": "5s", "attempts": 20}
FINAL: dict[str, Any] = TERMS | {"result_space": "results"}


def _outcome(path: str, case: str, value: object) -> Outcome:
    return Outcome(
        path=path, case=case, value=value, run=secrets.token_hex(6), attempt=current_take().attempt
    )


@agent
class Opener:
    @take(**TERMS)
    def open(self, case: Case) -> Entries:
        fleet.aggregates.contribute(case.name, case.number, expected=2)
        time.sleep(DURATION)
        return Entries(
            *[Remark(name=case.name)] * case.remark,
            Claim(name=case.name, padding=case.padding),
            Motion(f"motion:{case.name}", "Agreed?", quorum=3),
            Contribution(case.name, 0.5, expected=2),
            Lot(name=case.name),
            *case.sales(),
        )

    @propose("propose:", "name", quorum=3, attempts=20)
    async def ask(self, case: Case) -> str:
        return "Agreed?"


@agent
class Witness:
    @notify(**FINAL)
    def written(self, case: Case) -> Outcome:
        time.sleep(DURATION)
        return _outcome("written", case.name, len(case.padding))

    @notify(on="completed", **FINAL)
    async def completed(self, case: Case) -> Outcome:
        await asyncio.sleep(DURATION)
        return _outcome("completed", case.name, len(case.padding))

    @notify(**TERMS)
    async def testify(self, case: Case) -> Entries:
        await asyncio.sleep(DURATION)
        return Entries(*(Evidence(name=case.name, number=each, of=3) for each in range(3)))


@agent
class Keen:
    @ballot(**TERMS)
    def vote(self, proposal: Proposal) -> str:
        time.sleep(DURATION)
        return "approve"

    @bid(window="5s", **TERMS)
    def price(self, lot: Lot) -> float:
        return 1

    @take(**FINAL)
    def buy(self, lot: Lot) -> Outcome:
        time.sleep(DURATION)
        return _outcome("auction", lot.name, "cheapest")


@agent
class Willing:
    @ballot(**TERMS)
    async def vote(self, proposal: Proposal) -> str:
        await asyncio.sleep(DURATION)
        return "approve"

    @bid(window="5s", **TERMS)
    async def price(self, lot: Lot) -> float:
        return 2

    @take(**FINAL)
    async def buy(self, lot: Lot) -> Outcome:
        await asyncio.sleep(DURATION)
        return _outcome("auction", lot.name, "next")


@agent
class Averse:
    @ballot(**TERMS)
    async def vote(self, proposal: Proposal) -> str:
        return "reject"

    @bid(**TERMS)
    async def price(self, lot: Lot) -> None:
        return None

    @take(**FINAL)
    async def buy(self, lot: Lot) -> Outcome:
        return _outcome("auction", lot.name, "one that declined")


@agent
class Registrar:
    @on_decision(**FINAL)
    def decided(self, decision: Decision) -> Outcome:
        time.sleep(DURATION)
        path, _, case = decision.id.partition(":")
        return _outcome(path, case, [decision.winner, decision.tally])

    @on_estimate(**FINAL)
    async def estimated(self, estimate: Estimate) -> Outcome:
        await asyncio.sleep(DURATION)
        return _outcome("estimate", estimate.id, estimate.values)

    @join("name", {"evidence": Part(Evidence, counted_by="of")}, **FINAL)
    def joined(self, claim: Claim, evidence: list[Evidence], remark: Remark | None) -> Outcome:
        time.sleep(DURATION)
        return _outcome("join", claim.name, [len(claim.padding), [e.number for e in evidence], bool(remark)])

    @reduce("shop", **FINAL)
    def add(self, takings: Takings | None, sale: Sale) -> Takings | None:
        if sale.number is None:
            return None
        time.sleep(DURATION / 8)
        return Takings(shop=sale.shop, numbers=[*(takings.numbers if takings else []), sale.number])

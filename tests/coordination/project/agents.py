import os
import threading
import time

from agentspaces_django import (
    Contribution,
    Decision,
    Estimate,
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
    reduce,
    take,
)

from .entries import Balance, Body, Deposit, Footnote, Haul, Head, Memo, Sample, Seen, Survey


def seen(what):
    return Seen(by=current_take().agent, what=what, pid=os.getpid())


@agent
class Reader:
    @notify(result_space="results")
    def read(self, memo: Memo) -> Seen:
        return seen(memo.number)


@agent
class Skimmer:
    @notify(result_space="results")
    async def skim(self, memo: Memo) -> Seen:
        return seen(memo.number)


class Judge:
    @ballot
    def vote(self, proposal: Proposal) -> str | None:
        """The subject says how each judge votes."""
        return proposal.subject.get(current_take().agent.partition("/")[2])


@agent
class First(Judge):
    pass


@agent
class Second(Judge):
    pass


@agent
class Third(Judge):
    pass


@agent
class Registrar:
    @on_decision(result_space="results")
    def decided(self, decision: Decision) -> Seen:
        return seen([decision.id, decision.winner, decision.tally])

    @on_estimate("load", result_space="results")
    async def estimated(self, estimate: Estimate) -> Seen:
        return seen([estimate.mean, estimate.count])


@agent
class Surveyor:
    @take
    def ask(self, survey: Survey) -> str:
        return fleet.chat(survey.prompt, tools=[fleet.capability_tools()]).text

    @take
    async def measure(self, sample: Sample) -> Contribution:
        return Contribution("load", sample.value, expected=2, quiet="1h")


@agent
class Binder:
    @join("doc", result_space="results")
    def bind(self, head: Head, body: Body, footnote: Footnote | None) -> Seen:
        return seen([head.doc, bool(footnote)])


@agent
class HastyBinder:
    @join("doc", within="300ms", on_timeout="fire", result_space="results")
    async def bind(self, head: Head, body: Body, missing: list[str]) -> Seen:
        return seen([head.doc, body, missing])


@agent
class Bank:
    @reduce("account", result_space="results")
    def add(self, balance: Balance | None, deposit: Deposit) -> Balance:
        time.sleep(0.002)
        old = balance or Balance(account=deposit.account)
        return Balance(
            account=old.account,
            count=old.count + 1,
            total=old.total + deposit.amount,
            last=deposit.amount,
            in_order=old.in_order and deposit.amount > old.last,
        )


class Carrier:
    cost = 0

    @bid(window="60s")
    def price(self, haul: Haul) -> float:
        return self.cost

    @take(concurrency=1)
    def carry(self, haul: Haul) -> int:
        if haul.stalls and self.cost == 1:
            threading.Event().wait(120)
        return self.cost


@agent
class Cheap(Carrier):
    cost = 1


@agent
class Fair(Carrier):
    cost = 2


@agent
class Dear(Carrier):
    cost = 3

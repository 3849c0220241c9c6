"""A model reviews a change. The fleet votes on whether each high-severity finding blocks the merge."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from agentspaces_django import Decision, Entries, Proposal, agent, ballot, fleet, propose, take


class Change(BaseModel):
    id: str
    code: str


class Remark(BaseModel):
    problem: str = Field(max_length=100)
    severity: Literal["high", "low"]


class Finding(Remark):
    id: str
    code: str


@agent
class Reviewer:
    @take
    def review(self, change: Change) -> Entries:
        remarks = Annotated[list[Remark], Field(max_length=4)]
        found = fleet.chat(change.code, system="List the problems in this code.", output=remarks).parsed
        return Entries(
            *(Finding(id=f"{change.id}-{n}", code=change.code, **dict(each)) for n, each in enumerate(found))
        )

    @propose("finding-", key="id", options=["block", "allow"], quorum=3, where="severity = high")
    def escalate(self, finding: Finding) -> str:
        return f"{finding.code}\nShould this problem block the merge? {finding.problem}"


class Maintainer:
    concern: str

    @ballot("finding-")
    def weigh(self, proposal: Proposal) -> str:
        system = f"You maintain this code, and care most about {self.concern}."
        return str(fleet.chat(proposal.question, system=system, output=Literal["block", "allow"]).parsed)


@agent
class Security(Maintainer):
    concern = "security"


@agent
class Operations(Maintainer):
    concern = "uptime"


@agent
class Product(Maintainer):
    concern = "shipping soon"


CODE = """def orders(cursor, name):
    cursor.execute(f"SELECT * FROM orders WHERE customer = '{name}'")
    x = cursor.fetchall()
    return x
"""


def main() -> None:
    findings = fleet.call(Change(id="orders", code=CODE))
    print(f"Findings: {len(findings)}")
    for finding in findings:
        outcome = "noted, with no vote"
        if finding.severity == "high":
            # The vote may not be open yet, so this waits for the entry that it ends with.
            [decision] = fleet.space("votes").read_all(
                Decision, where=f"id = finding-{finding.id}", timeout=None
            )
            outcome = f"the fleet says {decision.winner}, {decision.tally}"
        print(f"[{finding.severity}] {finding.problem!r}\n    {outcome}")

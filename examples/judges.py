"""A panel of three model judges grades answers, each by its own criterion. The majority decides."""

from typing import Literal

from pydantic import BaseModel

from agentspaces_django import Motion, Proposal, agent, ballot, fleet, take


class Answer(BaseModel):
    id: str
    question: str
    text: str


@agent
class Chair:
    @take
    def open_vote(self, answer: Answer) -> Motion:
        question = f"Question: {answer.question}\nAnswer: {answer.text}"
        return Motion(f"answer-{answer.id}", question, ["pass", "fail"], quorum=3)


class Judge:
    criterion: str

    @ballot("answer-")
    def grade(self, proposal: Proposal) -> str:
        system = f"Grade the answer. It passes only if it is {self.criterion}."
        grade: str = fleet.chat(proposal.question, system=system, output=Literal["pass", "fail"]).parsed
        return grade


@agent
class Accuracy(Judge):
    criterion = "true"


@agent
class Relevance(Judge):
    criterion = "a direct reply to the question"


@agent
class Clarity(Judge):
    criterion = "clear to a child"


ANSWERS = [
    Answer(id="plain", question="What causes tides?", text="The Moon and the Sun pull on the sea."),
    Answer(id="dense", question="What causes tides?", text="Lunisolar gravitational gradients."),
    Answer(id="astray", question="What causes tides?", text="Whales are the biggest fish."),
]


def main() -> None:
    proposals = fleet.gather(fleet.submit_many(ANSWERS))
    for answer, proposal in zip(ANSWERS, proposals, strict=True):
        decision = fleet.votes.decision(proposal.id)
        assert decision  # With no timeout, it waits for the vote to end.
        print(f"{answer.text!r}: {decision.winner}, {decision.tally}")
        print("    " + ", ".join(f"{judge}: {grade}" for judge, grade in sorted(decision.ballots.items())))

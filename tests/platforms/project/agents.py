from django.contrib.auth.models import Group
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take


class Ticket(BaseModel):
    name: str


class Errand(BaseModel):
    delegate: bool


@agent(description="Answers a ticket")
class Clerk:
    @take(attempts=1)
    def answer(self, ticket: Ticket) -> str:
        """Groups stand in for a project's own rows."""
        return fleet.chat(Group.objects.get(name=ticket.name).name, stream=True).text


@agent
class Runner:
    @take(attempts=1, concurrency=50)
    def run(self, errand: Errand) -> str:
        Group.objects.exists()
        return fleet.call(Errand(delegate=False), 60) if errand.delegate else fleet.chat("Wait").text


class Count(BaseModel):
    pass


@agent
class Counter:
    @take(attempts=1)
    def count(self, job: Count) -> int:
        return Group.objects.count()

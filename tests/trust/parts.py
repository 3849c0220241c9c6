"""What the tests of trust share."""

from datetime import timedelta

import pytest
from django.utils import timezone
from pydantic import BaseModel

from agentspaces_django import fleet
from agentspaces_django.exceptions import TaskFailed, TaskTimeout
from agentspaces_django.group import connect
from agentspaces_django.models import Grant, Peer, SpaceRule
from agentspaces_django.space import takes
from agentspaces_django.space.drafts import Draft
from agentspaces_django.space.envelope import Header, new_id
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.space.filters import Filter
from agentspaces_django.space.lanes import Lane
from agentspaces_django.space.verdicts import TAKE, WRITE


class Job(BaseModel):
    n: int


class Visitor:
    """Another peer, which acts without first asking whether it may."""

    def __init__(self, peer, store):
        self.peer, self.name, self.store = peer, peer.name, store

    def submit(self, n, agent=""):
        header = Header(new_id(), "work", "Job", {}, agent=agent)
        block(self.store.write([Draft(header, b'{"n": %d}' % n, owed=True)]))
        return fleet.task(header.id)

    def answer(self, agent="clerk", posing_as="none/none"):
        """Answers the oldest job with 7."""
        lane = Lane("work", "Job", Filter(Job.model_json_schema(), None, None), posing_as, "file")
        [claim], _ = block(lane.claim(self.store, 1, 60, 1))
        header = Header(new_id(), "", "<value>", {}, answers=claim.id, agent=agent)
        block(takes.complete(self.store, [takes.Completion(claim, [Draft(header, b"7")])]))


def store():
    return block(connect(BLOCKING))


def may(who, operation=TAKE, scope="work"):
    return block(store().verdict(who, operation, scope)).allowed


def admit(admission, space="work"):
    return SpaceRule.objects.create(name=space, admission=admission)


def grant(who, operation, scope="work", seconds=None):
    peer, _, agent = who.partition("/")
    expires = None if seconds is None else timezone.now() + timedelta(seconds=seconds)
    return Grant.objects.create(
        peer=Peer.objects.get(name=peer), agent=agent, operation=operation, scope=scope, expires=expires
    )


def only_local():
    grants = grant("local", WRITE), grant("local", TAKE)
    admit("allowlist")
    return grants


def reason_of(task):
    with pytest.raises(TaskFailed) as caught:
        task.result(10)
    return caught.value.reason


def why_waiting(task, timeout=0.2):
    with pytest.raises(TaskTimeout) as caught:
        task.result(timeout)
    return str(caught.value)

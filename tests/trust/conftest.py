import secrets
from contextlib import suppress

import pytest
from django.conf import settings as django_settings

from agentspaces_django import agent, group, take
from agentspaces_django.exceptions import AwaitingApproval
from agentspaces_django.models import Peer, Secret
from agentspaces_django.runtime import taker, watcher
from agentspaces_django.tasks import waiting
from agentspaces_django.trust import answers, peers, problems
from agentspaces_django.trust.keys import load_keyring
from tests.trust.parts import Job, Visitor


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    """In this process only. Real workers keep their pace, and the tests that time changes use those."""
    for module in (watcher, taker, answers):
        monkeypatch.setattr(module, "FRESH_FOR", 0.05)
    monkeypatch.setattr(waiting, "RECHECK", 0.1)
    problems._report.cache_clear()


@pytest.fixture(autouse=True)
def tidy():
    before = [(model, list(model.objects.values_list("pk", flat=True))) for model in (Peer, Secret)]
    yield
    for model, kept in before:
        model.objects.exclude(pk__in=kept).delete()


@pytest.fixture
def visitor(configure):
    """Makes an approved peer with a key of its own. It resets this process's group, so call it early."""
    made = []

    def visitor():
        own = {name: django_settings.AGENTSPACES.get(name) for name in ("PEER", "PEER_KEY", "AUTHORIZER")}
        name = f"peer-{secrets.token_hex(4)}"
        configure(PEER=name, PEER_KEY=secrets.token_hex(), AUTHORIZER=None)
        with suppress(AwaitingApproval):
            load_keyring()
        peer = Peer.objects.get(name=name)
        peers.approve(peer.keys.get())
        made.append(group.Group(load_keyring()))
        configure(**own)
        return Visitor(peer, made[-1].blocking)

    yield visitor
    for each in made:
        each.close()


@pytest.fixture
def clerk(run):
    """Runs an agent, and gives the list of the jobs that reach it."""

    def clerk(**options):
        seen = []

        @agent
        class Clerk:
            @take(**options)
            def file(self, job: Job) -> int:
                seen.append(job.n)
                return job.n

        run(Clerk)
        return seen

    return clerk

"""What an outside caller is told of a result that another peer had no clear right to give."""

import pytest
from django.test import Client

from agentspaces_django import agent, fleet, take
from agentspaces_django.agents.registry import registry
from agentspaces_django.conf import extension
from agentspaces_django.space.verdicts import TAKE
from agentspaces_django.trust import tokens
from tests.api.calling import API, allow, problem
from tests.trust.parts import Job, admit
from tests.trust.test_authorizers import PATH


@pytest.fixture
def answered(visitor, configure, user):
    """Submits through the API, and has another peer answer. `said` is the authorizer's word on that peer."""

    @agent
    class Clerk:
        @take
        def file(self, job: Job) -> int:
            return job.n

    registry.cache_clear()
    other = visitor()
    configure(AUTHORIZER=PATH)
    admit("authorizer")
    allow("local/clerk")
    client = Client(headers={"Authorization": f"Bearer {tokens.issue(user)}", "Idempotency-Key": "once"})

    def submit():
        body = {"agent": "clerk", "input": {"n": 1}}
        return client.post(f"{API}tasks/", body, content_type="application/json")

    def answered(said):
        extension(PATH).says[other.name, TAKE] = said
        task = fleet.task(submit().json()["id"])
        other.answer(posing_as="local/clerk")
        return client, submit, task

    return answered


def test_a_rejected_result_is_a_conflict_and_no_server_error(answered):
    client, _, task = answered(False)

    for route in ("", "result/"):
        response = client.get(f"{API}tasks/{task.id}/{route}")
        assert problem(response) == (409, "rejected")
        assert "peer-" not in response.text


@pytest.mark.parametrize("said", [False, OSError("down")])
def test_a_submit_that_was_sent_gives_its_id_whatever_becomes_of_the_result(answered, said):
    _, submit, task = answered(said)
    response = submit()

    assert (response.status_code, response.json()["id"]) == (202, task.id)

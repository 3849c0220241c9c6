"""A Django model is the first thing that a newcomer tries to send."""

from dataclasses import dataclass

import pytest
from django.contrib.auth.models import Group

from agentspaces_django import fleet
from agentspaces_django.exceptions import InvalidInput


@dataclass
class Invitation:
    team: Group


def disband(team: Group) -> None: ...


@pytest.mark.parametrize(
    "send",
    [
        lambda: fleet.submit(Group()),
        lambda: fleet.submit(Invitation(Group())),
        lambda: fleet.chat("Go", tools=[disband]),
    ],
    ids=["entry", "field", "tool"],
)
def test_the_error_says_to_send_its_primary_key(send):
    with pytest.raises(InvalidInput, match=r"Group.*primary key") as raised:
        send()
    assert "arbitrary_types_allowed" not in str(raised.value)

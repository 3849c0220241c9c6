import pytest
from django.contrib.auth.models import Permission
from django.test import Client

from agentspaces_django.trust import tokens


@pytest.fixture
def monitor(make_user):
    """A client with the token of a user who may see the fleet."""
    user = make_user()
    user.user_permissions.add(Permission.objects.get(codename="view_fleet"))
    return Client(headers={"Authorization": f"Bearer {tokens.issue(user)}"})


@pytest.fixture
def stranger(user):
    return Client(headers={"Authorization": f"Bearer {tokens.issue(user)}"})

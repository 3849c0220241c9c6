from django.core import serializers
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agentspaces_django.models import Token
from agentspaces_django.space.faces import BLOCKING, block
from agentspaces_django.trust import tokens
from tests.support import until


def test_nothing_in_the_database_is_a_working_token(user):
    token = tokens.issue(user, "laptop")
    [row] = Token.objects.filter(user=user)

    assert tokens.bearer(token) == user
    assert token[4:20] not in serializers.serialize("json", [row])
    assert tokens.bearer(row.digest) is None
    assert tokens.bearer(token[:-1]) is None


def test_a_token_works_only_until_it_expires_and_while_its_user_is_active(user):
    fresh, stale = tokens.issue(user, lifetime=60), tokens.issue(user, lifetime=-1)
    assert (tokens.bearer(fresh), tokens.bearer(stale)) == (user, None)

    user.is_active = False
    user.save()
    assert tokens.bearer(fresh) is None


def test_a_busy_token_costs_few_queries_and_can_still_be_revoked(user):
    token = tokens.issue(user)
    with CaptureQueriesContext(connection) as queries:
        assert {block(tokens.recent_bearer(BLOCKING, token)) for _ in range(100)} == {user}
    assert len(queries) <= 2

    Token.objects.filter(user=user).delete()
    until(lambda: block(tokens.recent_bearer(BLOCKING, token)) is None)

import datetime
import secrets

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, User
from django.db.models import Count

from agentspaces_django import fleet, serve_queryset
from agentspaces_django.agents.registry import registry
from agentspaces_django.exceptions import InvalidInput, TaskFailed


@pytest.fixture
def people(make_user):
    """A queryset of Ann, Bob and Cy."""
    family = secrets.token_hex(4)
    for day, name in enumerate(["Ann", "Bob", "Cy"], 1):
        joined = datetime.datetime(2027 + day, 1, day, 12, tzinfo=datetime.UTC)
        make_user(first_name=name, last_name=family, date_joined=joined, is_staff=name == "Bob")
    return User.objects.filter(last_name=family)


def names(**parameters):
    return [row["first_name"] for row in fleet.fetch("people", **parameters)]


def test_only_the_listed_fields_and_filters_are_served(run, people):
    filters = ["first_name__icontains", "is_staff", "date_joined__gte", "date_joined__year__in", "id__range"]
    run(serve_queryset("people", people, fields=["first_name", "is_staff"], filters=filters))
    assert fleet.fetch("people", is_staff=True) == [{"first_name": "Bob", "is_staff": True}]
    assert names(is_staff=False) == ["Ann", "Cy"]
    assert names(is_staff=None, first_name__icontains="N") == ["Ann"]
    assert names(first_name__icontains="%") == []
    assert names(date_joined__gte="2029-01-01T00:00:00Z") == ["Bob", "Cy"]
    assert names(date_joined__year__in=[2028, 2030]) == ["Ann", "Cy"]
    assert names(id__range=(0, people[0].pk)) == ["Ann"]
    for name, value in {
        "password__startswith": "md5",
        "first_name": "Ann",
        "order_by": "password",
        "is_staff": "yes",
        "first_name__icontains": "\0",
        "id__range": [0, 2**63],
        "date_joined__year__in": [99_999],
    }.items():
        with pytest.raises(InvalidInput, match=name):
            names(**{name: value})
    [served] = fleet.assets()
    assert (served.agent, served.shared) == ("local/people", True)
    assert served.description == "Rows of users. Fields: first_name, is_staff."


def test_rows_come_in_pages_that_say_whether_more_follow(run, people):
    run(serve_queryset("people", people, fields=["first_name"], order_by=["date_joined"], limit=2))
    assert (names(), fleet.fetch("people").truncated) == (["Ann", "Bob"], True)
    assert (names(offset=1), fleet.fetch("people", offset=1).truncated) == (["Bob", "Cy"], False)
    assert names(order_by="-date_joined", limit=1) == ["Cy"]
    with pytest.raises(InvalidInput, match="limit: 3 is greater"):
        names(limit=3)


def test_the_queryset_is_read_afresh_once_its_answer_is_stale(run, people):
    assert len(people) == 3  # It now holds its rows.
    run(serve_queryset("people", people.order_by("-first_name"), fields=["first_name"]))
    assert names() == ["Cy", "Bob", "Ann"]
    people.filter(first_name="Bob").delete()
    assert len(names()) == 3
    fleet.invalidate("people")
    assert names() == ["Cy", "Ann"]


def test_owners_see_only_their_own_rows(run, people):
    ann, bob, cy = people
    for user, flag in [(ann, 1), (ann, 2), (bob, 1)]:
        LogEntry.objects.create(user=user, action_flag=flag, object_repr=f"{user.first_name} {flag}")
    run(
        serve_queryset(
            "log", LogEntry, fields=["object_repr"], filters={"did": "action_flag"}, owner_field="user"
        )
    )
    assert fleet.fetch("log", owner=ann, did=1) == [{"object_repr": "Ann 1"}]
    assert fleet.fetch("log", owner=bob, did=1) == [{"object_repr": "Bob 1"}]
    assert fleet.fetch("log", owner=cy) == []
    with pytest.raises(TaskFailed, match="with owner="):
        fleet.fetch("log")
    assert fleet.assets()[0].parameters["properties"]["did"]["enum"] == [1, 2, 3]


def test_a_function_may_restrict_the_rows(run, people):
    ann, bob, _ = people
    run(
        serve_queryset("people", people, fields=["first_name"], restrict=lambda rows, me: rows.exclude(pk=me))
    )
    assert (names(owner=ann), names(owner=bob)) == (["Bob", "Cy"], ["Ann", "Cy"])


def test_relations_annotations_and_groupings(run, people):
    ann = people[0]
    ann.groups.set([Group.objects.create(name=f"{ann.last_name}{n}") for n in range(2)])
    counted = people.annotate(clubs=Count("groups"))
    filters = ["groups__name__startswith", "clubs__gte", "groups"]
    run(
        serve_queryset("people", counted, fields=["first_name", "clubs"], filters=filters),
        serve_queryset("staff", people.values("is_staff").annotate(n=Count("id")), fields=["is_staff", "n"]),
    )
    expected = [{"first_name": "Ann", "clubs": 2}]
    assert fleet.fetch("people", groups__name__startswith=ann.last_name) == expected
    assert fleet.fetch("people", clubs__gte=1, groups=ann.groups.first().pk) == expected
    assert fleet.fetch("staff") == [{"is_staff": False, "n": 2}, {"is_staff": True, "n": 1}]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"fields": []}, "List the fields"),
        ({"fields": "email"}, "must be a list"),
        ({"fields": ["emial"]}, "'emial' is not a field of auth.User"),
        ({"filters": ["email__regex"]}, "email__regex"),
        ({"filters": {"limit": "id"}}, "cannot be called 'limit'"),
        ({"filters": {"owner": "id"}}, "Rename the parameter 'owner'"),
        ({"owner_field": "boss"}, "'boss' is not a field"),
        ({"owner_field": ""}, "'' is not a field"),
        ({"limit": 0}, "whole number"),
        ({"limit": 10_001}, "MAX_ROWS"),
        ({"queryset": User.objects.all()[:5]}, "sliced"),
        ({"name": "taken"}, "also serves"),
    ],
)
def test_mistakes_fail_the_check(options, said):
    serve_queryset("taken", Group.objects, fields=["name"])
    serve_queryset(**{"name": "people", "queryset": User, "fields": ["email"], **options})
    assert said in "\n".join(registry().problems)

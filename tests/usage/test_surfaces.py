"""Usage, prices and budgets in the API, the admin and `manage.py`."""

import csv
import io
import json
from decimal import Decimal

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from playwright.sync_api import expect

from agentspaces_django.conf import settings
from agentspaces_django.models import Budget, Price
from agentspaces_django.trust import tokens
from tests.usage.calls import budget, spend

API, ADMIN = "/agentspaces/api/usage/", "/admin/agentspaces_django/"
PAGE = f"{ADMIN}fleet/usage/"


def manage(*arguments):
    output = io.StringIO()
    call_command("fleet", *arguments, stdout=output)
    return output.getvalue()


def own(model):
    return model.objects.filter(group=settings().group)


def test_a_user_sees_only_their_own_usage(make_user):
    me, other = make_user(is_superuser=True), make_user()
    Price.objects.create(model="scripted", input="0.1")
    spend(10, owner=str(me.pk), tree="mine")
    spend(500, owner=str(other.pk), tree="theirs")
    spend(500)
    api = Client(headers={"Authorization": f"Bearer {tokens.issue(me)}"})
    said = api.get(API, {"by": ["model", "day"], "owner": other.pk}).json()
    assert (said["calls"], said["cost"], said["currency"]) == (1, "0.000001", "USD")
    assert [(each["model"], each["input_tokens"]) for each in said["breakdown"]] == [("scripted", 10)]
    assert [api.get(API, {"tree": each}).json()["calls"] for each in ("mine", "theirs")] == [1, 0]
    assert api.get(API, {"since": "0001-01-01T00:00Z", "until": "9999-12-31T00:00Z"}).json()["calls"] == 1
    for query in ({"by": "owner"}, {"since": "soon"}, {"model": "a\0"}, {"model": "a\x01b"}):
        assert api.get(API, query).status_code == 400
    assert Client().get(API).status_code == 401


def test_the_page_shows_totals_charts_and_a_breakdown(staff, user):
    Price.objects.create(model="<b>bold</b>", input=2)
    budget(10**7, "owner")
    spend(10**6, model="<b>bold</b>", owner=str(user.pk))
    operator = staff("view_fleet", "view_usagerollup")
    page = operator.get(PAGE).text
    assert 'id="usage-cost">2.00<' in page
    assert "input 1,000,000, cached 0, output 0" in page
    assert "&lt;b&gt;bold" in page
    assert "<b>bold" not in page
    assert f"1,000,000 by {user.username}, the most" in page
    for span in ("24h", "7d", "12m"):
        assert f">{user.username}</a>" in operator.get(PAGE, {"by": "owner", "range": span}).text
    assert "No model was called" in operator.get(PAGE, {"model": "other"}).text
    assert "Model usage in 24 hours" in operator.get(f"{ADMIN}fleet/").text
    for query in ({"by": "colour"}, {"range": "ever"}, {"owner": "\0"}):
        assert {operator.get(path, query).status_code for path in (PAGE, f"{PAGE}export/")} == {400}


def test_usage_needs_its_own_permission(staff):
    spend(10)
    viewer = staff("view_fleet")
    assert {viewer.get(path).status_code for path in (PAGE, f"{PAGE}export/")} == {403}
    assert "Model usage" not in viewer.get(f"{ADMIN}fleet/").text


def test_exported_names_stay_text_in_a_spreadsheet(staff):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1", 'a",=1\r\n=2', "a;=1"]
    for name in names:
        spend(10, model=name)
    download = staff("view_fleet", "view_usagerollup").get(f"{PAGE}export/").content.decode("utf-8-sig")
    for text in (download, manage("usage", "--csv")):
        rows = list(csv.DictReader(io.StringIO(text)))
        assert [row["input_tokens"] for row in rows] == ["10"] * len(names)
        assert {row["model"][0] for row in rows} == {"'", "a"}


def test_an_operator_keeps_prices_and_budgets_in_the_admin(staff, user):
    operator = staff("add_price", "view_price", "add_budget", "view_budget")

    def add(kind, **fields):
        response = operator.post(f"{ADMIN}{kind}/add/", fields)
        return response.context["errors"].as_text() if response.status_code == 200 else ""

    form = {"scope": "owner", "subject": user.username, "amount": "5", "unit": "money", "period": "day"}
    assert add("price", model="scripted", input="1", output="2") == add("budget", **form) == ""
    assert "already a price" in add("price", model="scripted", input="1", output="2")
    assert "only come last" in add("price", model="a*b", input="1", output="2")
    assert "greater than or equal to 0" in add("price", model="m", input="-1", output="2")
    assert "already such a budget" in add("budget", **form)
    assert "no user" in add("budget", **form | {"subject": "nobody"})
    assert "has no subject" in add("budget", **form | {"scope": "group"})
    spend(10**6, owner=str(user.pk))
    listed = operator.get(f"{ADMIN}budget/").text
    assert f'/change/">owner {user.username}</a>' in listed
    assert 'value="20"></meter> 1.00' in listed
    assert "in usd for a million tokens" in operator.get(f"{ADMIN}price/").text.lower()


def test_prices_budgets_and_usage_from_the_command_line(user):
    manage("price", "scripted", "--input", "1", "--output", "2")
    assert manage("price", "scripted", "--cached-input", "0.1").split()[5:10] == [
        "scripted",
        "any",
        "1",
        "0.1",
        "2",
    ]
    assert "No model has a price" not in manage(
        "budget", "owner", user.username, "--money", "5", "--per", "day"
    )
    manage("budget", "owner", user.username, "--money", "7.5", "--per", "day")
    assert (
        manage("budget", "tree", "--tokens", "9000000")
        == "Set the budget of 9,000,000 tokens in total for each task tree.\n"
    )
    assert "No agent local/wrtier is known" in manage("budget", "agent", "wrtier", "--tokens", "5")
    assert own(Budget).get(scope="owner").amount == Decimal("7.5")
    spend(10**6, owner=str(user.pk), tree="first")
    assert "1000000 by first" in manage("budget")
    assert "In all: 1 calls, 1,000,000 tokens, 1 USD." in manage(
        "usage", "--owner", user.username, "--since", "1d"
    )
    said = json.loads(manage("usage", "--json", "--by", "tree", "--since", "2020-01-01"))
    assert (said["cost"], said["breakdown"][0]["tree"]) == ("1", "first")
    manage("budget", "owner", user.username, "--remove")
    manage("price", "scripted", "--remove")
    assert (own(Budget).count(), own(Price).count()) == (2, 0)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("price m", "no price yet"),
        ("price m --input abc", "input: .*decimal number"),
        ("price m --input NaN", "input: "),
        ("price m --input 0.0000001", "6 decimal places"),
        ("price m --remove", "no such price"),
        ("budget group", "Give a scope and an amount"),
        ("budget group --tokens 1.5", "whole numbers"),
        ("budget tree --tokens 5 --per day", "in total"),
        ("budget owner nobody --money 1", "no user"),
        ("usage --since soon", "since"),
    ],
)
def test_a_bad_command_says_what_is_wrong(line, said):
    with pytest.raises(CommandError, match=said):
        manage(*line.split())


@pytest.mark.slow
def test_an_operator_drills_down_and_exports_in_a_browser(staff, web, visit):
    spend(300, 100, model="large", agent="local/writer")
    spend(20, model="small")
    page = visit(staff("view_fleet", "view_usagerollup"), web().host, PAGE)
    assert page.locator("rect.output").bounding_box()["height"] > 10
    page.get_by_role("link", name="large").click()
    expect(page.locator("#usage-calls")).to_have_text("1")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    assert '"local/writer","1","300","100"' in download.value.path().read_text("utf-8")

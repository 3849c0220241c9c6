import pytest
from django.utils.html import format_html

from agentspaces_django.admin import built_in  # noqa: F401  Before the registries are copied.
from agentspaces_django.admin.console import live, panel, panels

HOME = "/admin/agentspaces_django/fleet/"


@pytest.fixture(autouse=True)
def own_panels(monkeypatch):
    monkeypatch.setattr(panels, "panels", dict(panels.panels))
    monkeypatch.setattr(live, "fragments", dict(live.fragments))


def test_a_panel_takes_its_place_by_order(staff):
    panel("late", "Late", order=900)(lambda user: format_html("<p>For {}</p>", user.username))
    panel("early", "Early", order=25)(lambda user: "First")
    client = staff("view_fleet")
    html = client.get(HOME).text
    assert html.index("<h2>Early") < html.index("<h2>Spaces") < html.index("<h2>Late")
    assert f"<p>For {client.user.username}</p>" in html


def test_plain_text_is_escaped_and_an_empty_panel_is_hidden(staff):
    panel("plain", "<i>Plain</i>")(lambda user: "<b>bold</b>")
    panel("empty", "Hollow")(lambda user: "\n")
    html = staff("view_fleet").get(HOME).text
    assert "&lt;i&gt;Plain" in html
    assert "&lt;b&gt;bold" in html
    assert "Hollow" not in html


def test_a_panel_is_only_for_those_with_its_permission(staff):
    panel("prompts", "Prompts", permission="read_payloads")(lambda user: "A prompt")
    assert "A prompt" in staff("view_fleet", "read_payloads").get(HOME).text
    response = staff("view_fleet").get(HOME)
    assert response.status_code == 200
    assert "prompt" not in response.text.lower()


def test_a_failing_panel_spares_the_page_and_is_logged_once(staff, caplog):
    @panel("broken", "Broken", order=1)
    def broken(user):
        raise ValueError("a secret")

    client = staff("view_fleet")
    client.get(HOME)
    html = client.get(HOME).text
    assert html.index("<h2>Broken") < html.index("could not be drawn") < html.index("<h2>Spaces")
    assert "a secret" not in html
    assert [str(each.exc_info[1]) for each in caplog.records if each.exc_info] == ["a secret"]

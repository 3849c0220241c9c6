"""The screens for spaces, grants, allowlists and tokens, and the page that explains them."""

import html
import re
import secrets
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission
from django.contrib.sessions.models import Session
from django.core import serializers
from django.test import Client
from django.utils import timezone
from django.utils.html import strip_tags
from nacl.signing import SigningKey
from pydantic import BaseModel

from agentspaces_django import agent, fleet, take
from agentspaces_django.conf import settings as conf
from agentspaces_django.exceptions import NotPermitted
from agentspaces_django.models import AllowlistEntry, Grant, Pause, Peer, SpaceRule, Token
from agentspaces_django.trust import tokens
from tests.support import until

ROOT = "/admin/agentspaces_django/"
MARKUP = '<img src=x onerror="alert(1)">'


class Chore(BaseModel):
    pass


class Report(BaseModel):
    pass


def sign_in(user, *permissions):
    found = Permission.objects.filter(content_type__app_label="agentspaces_django", codename__in=permissions)
    assert len(found) == len(permissions)
    user.user_permissions.set(found)
    client = Client()
    client.force_login(user)
    client.user = user
    return client


def text(response):
    assert response.status_code == 200
    return " ".join(html.unescape(strip_tags(response.text.replace("<", " <"))).split())


def post(client, path, **data):
    return text(client.post(ROOT + path, data, follow=True))


def get(client, path, **data):
    return text(client.get(ROOT + path, data))


def history(client):
    entries = LogEntry.objects.filter(user=client.user).order_by("pk")
    return [(each.object_repr, each.get_change_message()) for each in entries]


def rows(model):
    return model.objects.filter(group=conf().group)


def submitting_is_refused():
    try:
        fleet.submit(Chore(), space="work")
    except NotPermitted:
        return True
    return False


def public_key():
    return bytes(SigningKey.generate().verify_key).hex()


def new_peer():
    peer = Peer.objects.create(name=f"partner-{secrets.token_hex(4)}")
    return peer, peer.keys.create(public_key=public_key())


def grant(agent="sweeper", operation="space-take", scope="work", **fields):
    peer = Peer.objects.get(name="local")
    return Grant.objects.create(peer=peer, agent=agent, operation=operation, scope=scope, **fields)


@pytest.fixture
def root(make_user):
    return sign_in(make_user(is_staff=True, is_superuser=True))


@pytest.fixture
def sweeper(run):
    @agent(description=MARKUP)
    class Sweeper:
        @take
        def sweep(self, chore: Chore) -> Report:
            return Report()

    return run(Sweeper)


def test_each_screen_needs_staff_with_its_permission(make_user):
    peer, key = new_peer()
    tokens.issue(owner := make_user())
    existing = {
        "peer": peer,
        "peerkey": key,
        "spacerule": SpaceRule.objects.create(name="work"),
        "grant": grant(),
        "allowlistentry": AllowlistEntry.objects.create(surface="api", name="*"),
        "token": Token.objects.get(user=owner),
    }
    needs = {
        "fleet/may/": ["view_fleet", "view_grant"],
        "peer/content-key/": ["change_peer"],
        f"peer/{peer.pk}/act/revoke/": ["change_peer"],
        f"peer/{peer.pk}/act/rotate/": ["change_peer"],
        f"peerkey/{key.pk}/act/approve/": ["change_peerkey"],
        f"peerkey/{key.pk}/act/revoke/": ["change_peerkey"],
    }
    for name, row in existing.items():
        needs[f"{name}/add/"] = [f"add_{name}"]
        for path in ("", f"{row.pk}/change/", f"{row.pk}/history/"):
            needs[f"{name}/{path}"] = [f"view_{name}"]
        if name in ("grant", "allowlistentry", "token"):
            needs[f"{name}/{row.pk}/delete/"] = [f"delete_{name}"]
    every = set(Permission.objects.filter(content_type__app_label="agentspaces_django"))
    outsider, staff = sign_in(make_user(is_superuser=True)), sign_in(make_user(is_staff=True))

    for path, needed in needs.items():
        for client in (Client(), outsider):
            assert client.post(ROOT + path).url.startswith("/admin/login/"), path
        # Whoever may change a row may view it.
        sufficient = {needed[-1], needed[-1].replace("view", "change") if len(needed) == 1 else ""}
        staff.user.user_permissions.set(each for each in every if each.codename not in sufficient)
        assert (staff.get(ROOT + path).status_code, staff.post(ROOT + path).status_code) == (403, 403), path
        staff.user.user_permissions.set(each for each in every if each.codename in needed)
        assert staff.get(ROOT + path).status_code == 200, path


def test_markup_stays_text(root, sweeper, make_user):
    user = make_user()
    user.username += MARKUP
    user.save()
    tokens.issue(user, MARKUP)
    peer = Peer.objects.create(name=MARKUP + secrets.token_hex(4))
    key = peer.keys.create(public_key=public_key())
    space = SpaceRule.objects.create(name=MARKUP)
    granted = grant(agent=MARKUP, scope=MARKUP)
    listed = AllowlistEntry.objects.create(surface="models", name=MARKUP)

    pages = [f"{name}/" for name in ("peer", "peerkey", "spacerule", "grant", "allowlistentry", "token")]
    pages += [f"{row._meta.model_name}/{row.pk}/change/" for row in (peer, key, space, granted, listed)]
    pages += ["grant/add/", f"peerkey/{key.pk}/act/approve/", f"peer/{peer.pk}/act/revoke/"]
    responses = [root.get(ROOT + path) for path in pages]
    responses.append(root.get(f"{ROOT}fleet/may/", {"who": "sweeper", "operation": "vote", "scope": MARKUP}))
    responses.append(root.post(f"{ROOT}token/add/", {"login": user.username}))
    responses.append(root.post(f"{ROOT}grant/add/", {"subject": "(typed)", "subject_typed": MARKUP}))
    peer.delete()

    for response in responses:
        assert "&lt;img src=x" in response.text, response.request
        assert "<img src=x" not in response.text, response.request


def test_rows_of_other_groups_are_out_of_reach(root):
    others = [
        grant(agent="foreign", group=f"{conf().group}-too"),
        SpaceRule.objects.create(name="foreign", group=f"{conf().group}-too"),
        AllowlistEntry.objects.create(surface="api", name="local/foreign", group=f"{conf().group}-too"),
    ]
    for row in others:
        assert "foreign" not in get(root, f"{row._meta.model_name}/")
        assert root.get(f"{ROOT}{row._meta.model_name}/{row.pk}/change/").url == "/admin/"


def test_spaces_are_listed_before_they_have_rows_even_if_only_a_card_names_them(
    root, sweeper, configure, declared
):
    sweeper.drain(0)
    sweeper.join()
    declared.clear()
    configure(SPACES=["results"])

    shown = get(root, "spacerule/")

    assert re.search(r"results group .* work Not in this site's SPACES group .* local/sweeper", shown)
    assert not rows(SpaceRule)


def test_a_space_shows_whom_each_admission_would_lock_out_and_enforces_the_choice(root, sweeper):
    grant()
    shown = get(root, "spacerule/add/", name="work")
    assert "With no grants, no one may. local/sweeper space-write local space-write credential" in shown
    assert "expires may write or take. local/sweeper space-take local/sweeper space-write" in shown

    shown = post(root, "spacerule/add/", name="work", admission="allowlist")

    assert "Locked out of 'work': local/sweeper (space-write), local (space-write)." in shown
    until(submitting_is_refused)
    assert "already has its admission" in post(root, "spacerule/add/", name="work", admission="group")


def test_a_space_cannot_be_opened_by_deleting_or_renaming_its_row(root):
    space = SpaceRule.objects.create(name="work", admission="allowlist")

    assert root.post(f"{ROOT}spacerule/{space.pk}/delete/", {"post": "yes"}).status_code == 403
    post(root, "spacerule/", action="delete_selected", _selected_action=space.pk, post="yes")
    post(root, f"spacerule/{space.pk}/change/", name="results", admission="credential")

    assert list(rows(SpaceRule).values_list("name", "admission")) == [("work", "credential")]
    assert history(root) == [("work", "Changed admission from allowlist to credential.")]


def test_a_grant_is_added_changed_and_deleted_with_its_effect_and_history(root, sweeper):
    asked = {"subject": "local/sweeper", "operation": "space-take", "scope": "work"}
    assert "local/sweeper (live)" in get(root, "grant/add/")

    assert "no effect now, as space 'work' admits every active peer" in post(root, "grant/add/", **asked)
    assert "There is already a grant of space-take on work" in post(root, "grant/add/", **asked)
    SpaceRule.objects.create(name="work", admission="credential")
    assert "no effect space 'work' counts only grants that expire" in get(root, "grant/")
    path = f"grant/{rows(Grant).get().pk}/"
    assert "in the past" in post(root, path + "change/", **asked, expires_0="2001-01-01", expires_1="00:00")
    assert "in effect" in post(root, path + "change/", **asked, expires_0="2999-01-01", expires_1="00:00")
    grant(agent="", scope="*", expires=timezone.now() + timedelta(days=1))
    assert "may still space-take on 'work', as local has" in post(root, path + "delete/", post="yes")

    added, changed, deleted = history(root)
    assert "who local/sweeper" in added[1]
    assert changed[1].startswith("Changed expires from nothing to 2999-01-01")
    assert deleted[0] == "space-take on work for local/sweeper"


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"subject": "locl/sweeper"}, "There is no peer 'locl'. Did you mean 'local'?"),
        ({"subject": "local/a/b"}, "not a valid agent name"),
        ({"subject": ""}, "required"),
        ({"scope": "wo*"}, "not a valid space name"),
        ({"scope": "(typed)"}, "required"),
        ({"operation": "fly"}, "valid choice"),
    ],
)
def test_a_bad_grant_is_refused(root, fields, error):
    good = {"subject": "local/*", "operation": "space-take", "scope": "work"}
    assert error in post(root, "grant/add/", **good | fields)
    assert not rows(Grant)


def test_with_redis_down_a_form_keeps_what_is_stored_and_takes_a_typed_name(root, own_redis, monkeypatch):
    row = grant(agent="gone", scope="attic")
    own_redis.kill()
    monkeypatch.setattr("agentspaces_django.space.link.PATIENCE", 0.05)

    page = root.get(f"{ROOT}grant/{row.pk}/change/").text
    assert re.findall(r'<option value="([^"]*)" selected', page) == ["local/gone", "space-take", "attic"]
    assert "is unavailable" in page
    typed = {"subject": "(typed)", "subject_typed": "newcomer", "operation": "space-take", "scope": "attic"}
    post(root, f"grant/{row.pk}/change/", **typed)

    assert str(rows(Grant).get()) == "space-take on attic for local/newcomer"
    assert "work group" in get(root, "spacerule/")
    assert "? Yes." in get(root, "fleet/may/", who="newcomer", operation="space-take", scope="work")


def test_the_first_allowlist_row_is_shown_and_stays_deleted(root, sweeper):
    assert "* tools: offered to models by fleet.tools() allowed" in get(root, "allowlistentry/")
    assert fleet.tools().definitions()

    post(
        root,
        "allowlistentry/",
        action="delete_selected",
        _selected_action=rows(AllowlistEntry).get().pk,
        post="yes",
    )

    assert "0 allowlist entries" in get(root, "allowlistentry/")
    assert not fleet.tools().definitions()


def test_an_allowlist_refuses_duplicates_and_says_when_an_exclusion_wins(root):
    def add(name, surface="tools", **fields):
        return post(root, "allowlistentry/add/", surface=surface, name=name, **fields)

    assert "already has a row for *" in add("*")
    assert "not a valid agent name" in add("local/sw*")
    assert "For all its agents, write local/*" in add("local")
    assert "* stands for a whole name" in add("gpt-*", "models")
    add("local/*")
    assert "no effect now, as the tools allowlist excludes local/*" in add("sweeper", allowed="on")
    assert {row.name for row in rows(AllowlistEntry)} == {"*", "local/*", "local/sweeper"}


def test_a_token_is_shown_once_and_stored_nowhere(root, user, caplog):
    response = root.post(f"{ROOT}token/add/", {"login": user.username, "name": "laptop"})
    [token] = re.findall(r"asp_[\w-]+", response.text)

    assert tokens.bearer(token) == user
    assert "no-store" in response["Cache-Control"]
    row = Token.objects.get(user=user)
    stored = serializers.serialize("json", [row, *LogEntry.objects.filter(user=root.user)])
    stored += repr(Session.objects.get(pk=root.session.session_key).get_decoded()) + caplog.text
    assert token not in stored + get(root, "token/") + get(root, f"token/{row.pk}/change/")
    assert "messages" not in response.cookies
    assert history(root) == [("laptop", f"Added, with user {user.username}, name laptop, expires nothing.")]
    post(root, f"token/{row.pk}/delete/", post="yes")
    assert tokens.bearer(token) is None


def test_only_a_superuser_gets_a_token_that_acts_as_someone_else(root, make_user):
    staff = sign_in(make_user(is_staff=True), "add_token", "change_token")

    for login in (root.user.username, "nobody"):
        assert "only for yourself" in post(staff, "token/add/", login=login)
    assert "Copy this token" in post(staff, "token/add/", login=staff.user.username, user=root.user.pk)
    row = Token.objects.get(user=staff.user)
    later = {"expires_0": "2999-01-01", "expires_1": "00:00"}
    post(staff, f"token/{row.pk}/change/", name="mine", user=root.user.pk, login=root.user.username, **later)

    row.refresh_from_db()
    assert (row.name, row.user, row.expires) == ("mine", staff.user, None)
    assert "There is no user 'nobody'" in post(root, "token/add/", login="nobody")


def test_tokens_go_by_the_user_models_own_login_field(root, make_user, monkeypatch):
    user = make_user(email=f"{secrets.token_hex(4)}@example.com")
    monkeypatch.setattr(type(user), "USERNAME_FIELD", "email")

    assert f"It acts as {user.email}" in post(root, "token/add/", login=user.email)
    assert f"{user.email} valid" in get(root, "token/", q=user.email)


def test_the_page_explains_grants_pauses_and_allowlists(root, sweeper):
    def ask(operation="space-take", scope="work", who="local/sweeper"):
        return get(root, "fleet/may/", who=who, operation=operation, scope=scope)

    assert "Yes. Why: space 'work' admits every active peer." in ask()
    SpaceRule.objects.create(name="work", admission="allowlist")
    assert "No. Why: local/sweeper has no current space-take grant for 'work'." in ask()
    grant()
    Pause.objects.create(space="work")
    assert "No. Why: it is paused in 'work', although local/sweeper has a space-take grant" in ask()
    assert "Yes. Why: the tools allowlist allows *." in ask("tools")
    assert "No. Why: no row of the api allowlist covers local/sweeper." in ask("api")
    assert "Did you mean 'sweeper'?" in ask(who="sweper")
    assert "Name the one space" in ask(scope="")


class Broken:
    def permits(self, peer, agent, operation, scope):
        raise OSError("down")


def test_a_failing_authorizer_is_reported_and_breaks_no_screen(root, configure):
    configure(AUTHORIZER=f"{__name__}.Broken")

    assert "cannot say" in post(root, "spacerule/add/", name="work", admission="authorizer")
    assert "cannot say" in get(root, f"spacerule/{rows(SpaceRule).get().pk}/change/")
    assert "? Undecided." in get(root, "fleet/may/", who="local/*", operation="space-write", scope="work")


def test_a_filter_with_nul_never_reaches_the_database(staff):
    assert staff("view_grant").get(f"{ROOT}grant/?operation__exact=a%00b").status_code == 400

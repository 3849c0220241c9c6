import secrets

import pytest
from django.test import Client

from agentspaces_django import fleet
from agentspaces_django.exceptions import NotPermitted
from agentspaces_django.models import Peer, PeerKey, Secret, Wrapping
from tests.admin.test_access import ROOT, Chore, get, history, new_peer, post, public_key, sign_in


@pytest.fixture
def root(make_user):
    return sign_in(make_user(is_staff=True, is_superuser=True))


@pytest.fixture
def own(configure):
    """This site's own peer, which no other test depends on."""
    name = f"site-{secrets.token_hex(4)}"
    configure(PEER=name)
    fleet.submit(Chore(), space="work")
    return Peer.objects.get(name=name)


def test_a_pending_key_is_shown_first_and_approved_only_on_confirmation(root):
    peer, key = new_peer()
    path = f"peerkey/{key.pk}/act/approve/"
    assert f"{peer} {key.public_key} The peer's own PEER_KEY pending" in get(root, "peer/")

    assert "can read the group's tasks" in get(root, path)
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(root.user)
    assert strict.post(ROOT + path).status_code == 403
    assert not Wrapping.objects.filter(recipient=key)
    assert "State: active" in post(root, path)

    assert Wrapping.objects.filter(recipient=key)
    assert "already approved" in post(root, path)
    assert history(root) == [(str(key), f"Approved {key}."), (peer.name, f"Approved {key}.")]


def test_a_peer_and_its_keys_are_added_by_hand_and_wait_for_approval(root):
    name, first, second = f"partner-{secrets.token_hex(4)}", public_key(), public_key()
    for bad, error in [("", "required"), ("xyz", "64 hexadecimal"), ("0" * 64, "not an Ed25519")]:
        assert error in post(root, "peer/add/", name=name, public_key=bad)

    post(root, "peer/add/", name=name, public_key=f" {first.upper()} ")
    peer = Peer.objects.get(name=name)
    assert "already registered" in post(root, "peer/add/", name=f"{name}-too", public_key=first)
    assert "already registered" in post(root, "peerkey/add/", peer=peer.pk, public_key=first)
    shown = post(root, "peerkey/add/", peer=peer.pk, public_key=second, state="approved", _save="")

    assert f"Approve key {second[:16]}" in shown
    assert set(peer.keys.values_list("public_key", "state")) == {(first, "pending"), (second, "pending")}


def test_peers_and_keys_cannot_be_deleted_or_edited(root):
    peer, key = new_peer()
    for path in (f"peer/{peer.pk}/", f"peerkey/{key.pk}/"):
        for view in ("delete/", "change/"):
            assert root.post(ROOT + path + view, {"post": "yes", "name": "other"}).status_code == 403
    assert root.post(f"{ROOT}peer/{peer.pk}/act/delete/").status_code == 404


def test_revoking_this_sites_own_peer_needs_its_name_and_can_be_undone(root, own):
    path = f"peer/{own.pk}/act/revoke/"
    assert "is this site's own peer" in get(root, path)
    assert "Nothing was changed" in post(root, path, name="yes")
    fleet.submit(Chore(), space="work")

    post(root, path, name=own.name)
    with pytest.raises(NotPermitted, match="revoked"):
        fleet.submit(Chore(), space="work")
    assert "work group" in get(root, "spacerule/")
    post(root, f"peer/{own.pk}/act/reinstate/")

    fleet.submit(Chore(), space="work")
    assert [message for _, message in history(root)] == [f"Revoked peer {own}.", f"Reinstated peer {own}."]


def test_this_sites_key_is_revoked_without_alarm_only_once_it_is_rotated(root, own):
    path = f"peerkey/{own.keys.get().pk}/act/revoke/"
    assert "the only key that this site can sign with" in post(root, path)

    post(root, f"peer/{own.pk}/act/rotate/")
    post(root, path)

    assert list(own.keys.order_by("pk").values_list("state", flat=True)) == ["revoked", "approved"]
    fleet.submit(Chore(), space="work")


def test_a_strangers_key_under_this_sites_name_raises_the_alarm(root, own):
    key = own.keys.create(public_key=public_key())

    assert "would be trusted as this site" in post(root, f"peerkey/{key.pk}/act/approve/")
    assert PeerKey.objects.get(pk=key.pk).state == "pending"


def test_an_act_that_fails_says_why_and_leaves_no_history(root):
    peer, _ = new_peer()

    assert "holds its own key" in post(root, f"peer/{peer.pk}/act/rotate/")
    assert history(root) == []


def test_the_content_key_is_rotated(root):
    keys = Secret.objects.filter(purpose="content")
    before = list(keys.values_list("pk", flat=True))
    assert "stays readable under the old key" in get(root, "peer/content-key/")

    post(root, "peer/content-key/")

    # Before it becomes active, so that no other test's key changes under it.
    _, deleted = keys.exclude(pk__in=before).delete()
    assert deleted["agentspaces_django.Secret"] == 1
    assert history(root) == [("The content key", "Rotated the content key.")]

"""A second deployment: real workers, with a PEER_KEY and another SECRET_KEY."""

import json
import secrets
import time

import pytest
from django.db import transaction

from agentspaces_django import fleet, group
from agentspaces_django.exceptions import AwaitingApproval, InvalidInput, Misconfigured, NotPermitted
from agentspaces_django.models import Grant, Peer, PeerKey, Secret
from agentspaces_django.space.verdicts import TAKE, WRITE
from agentspaces_django.trust import peers
from agentspaces_django.trust.keys import load_keyring
from tests.project.agents import Hold, Number
from tests.support import until
from tests.trust.parts import Job, admit, grant, may, reason_of


@pytest.fixture
def partner(celery, settings):
    def partner(**options):
        name = f"partner-{secrets.token_hex(4)}"
        own = {"PEER": name, "PEER_KEY": secrets.token_hex(), "AGENTS": ["squarer", "holder"]}
        env = {"TEST_AGENTSPACES": json.dumps(settings.AGENTSPACES | own), "TEST_SECRET_KEY": "its own"}
        worker = celery(wait=False, env=env, **options)
        until(lambda: worker.output().count("waits for approval") >= 2, 60)  # The second is the pool's.
        return worker, PeerKey.objects.get(peer__name=name)

    return partner


def test_a_partner_starts_once_approved_and_obeys_each_change_within_two_seconds(partner, tmp_path):
    worker, key = partner()
    name, first = key.peer.name, fleet.submit(Number(value=3))
    assert key.public_key in worker.output() and worker.pids() == []
    peers.approve(key)
    assert first.result(20).value == 9

    grant("local", WRITE), grant(f"{name}/holder", TAKE)
    taking, rule = Grant.objects.filter(peer=key.peer), admit("allowlist")
    task = fleet.submit(Hold(gate=str(tmp_path / "gate")))
    until(lambda: task.status() == "running")
    rule.admission = "group"
    for change, status in [
        (lambda: taking.update(scope="results"), "queued"),
        (rule.save, "running"),
        (lambda: peers.set_revoked(key.peer, True), "queued"),
        (lambda: peers.set_revoked(key.peer, False), "running"),
        (key.peer.delete, "queued"),
    ]:
        change()
        started = time.monotonic()
        until(lambda status=status: task.status() == status)
        assert time.monotonic() - started < 2
    assert fleet.agents() == []
    assert "Traceback" not in worker.output()


def test_a_worker_that_waits_for_approval_shuts_down_cleanly(partner):
    worker, _ = partner()
    worker.process.terminate()

    assert worker.process.wait(15) == 0
    assert "Traceback" not in worker.output() and "did not stop in time" not in worker.output()


def test_a_peer_moves_to_a_new_peer_key_with_its_work(configure, clerk):
    def start_with_new_key():
        configure(PEER="mover", PEER_KEY=secrets.token_hex())
        with pytest.raises(AwaitingApproval, match="waits for approval"):
            fleet.submit(Job(n=0), space="work")
        peers.approve(key := PeerKey.objects.get(peer__name="mover", state="pending"))
        return key

    old = start_with_new_key()
    task = fleet.submit(Job(n=1), space="work")
    with pytest.raises(InvalidInput, match="holds its own key"):
        peers.rotate(old.peer)
    start_with_new_key()
    clerk()

    assert task.result(10) == 1


def test_the_only_peer_may_have_a_key_of_its_own(configure):
    configure(PEER="first", PEER_KEY=secrets.token_hex())
    with transaction.atomic():
        Secret.objects.exclude(purpose="signing").delete()
        with pytest.raises(AwaitingApproval):
            load_keyring()
        peers.approve(PeerKey.objects.get(peer__name="first"))
        assert len(load_keyring().fingerprints) == 1
        transaction.set_rollback(True)


def test_a_process_with_another_secret_key_makes_no_key_that_the_rest_could_not_unlock(settings):
    settings.SECRET_KEY, count = "a partner's", Secret.objects.count()
    for rotate in (peers.rotate_content_key, lambda: peers.rotate(Peer.objects.get(name="local"))):
        with pytest.raises(Misconfigured, match="does not unlock"):
            rotate()
    assert Secret.objects.count() == count


def test_a_peer_key_cannot_be_used_under_another_name(configure):
    configure(PEER="first", PEER_KEY=secrets.token_hex())
    with pytest.raises(AwaitingApproval):
        may("first")
    configure(PEER="second")
    with pytest.raises(Misconfigured, match="belongs to peer 'first'"):
        may("second")


def test_after_a_rotation_only_what_the_old_key_signed_falls_with_it(configure, clerk):
    configure(PEER="rotator")
    kept, dropped = fleet.submit(Job(n=1), space="work"), fleet.submit(Job(n=2), space="work")
    old = PeerKey.objects.get(peer__name="rotator")
    peers.rotate(old.peer)
    later = fleet.submit(Job(n=3), space="work")
    fleet.space("work").take(Job).complete(1)
    peers.revoke_key(old)
    clerk()

    assert (kept.result(10), later.result(10)) == (1, 3)
    assert "that is revoked" in reason_of(dropped)


def test_a_running_worker_signs_its_cards_anew_after_a_rotation(configure, clerk):
    configure(PEER="rotator")
    clerk()
    old = PeerKey.objects.get(peer__name="rotator")
    peers.rotate(old.peer)
    peers.revoke_key(old)
    until(lambda: group._group.blocking.keyring.trust.refused)

    until(fleet.agents)
    assert fleet.call(Job(n=1), 10) == 1


def test_a_peer_whose_only_key_is_revoked_writes_nothing_until_it_has_another(configure):
    configure(PEER="rotator")
    assert may("rotator")
    peers.revoke_key(key := PeerKey.objects.get(peer__name="rotator"))
    with pytest.raises(NotPermitted, match="is revoked"):
        fleet.submit(Job(n=1), space="work")
    peers.rotate(key.peer)
    assert fleet.submit(Job(n=1), space="work").status() == "queued"


@pytest.mark.parametrize("text", ["00" * 32, "abc", "z" * 64])
def test_what_is_no_public_key_is_not_approved(text):
    key = Peer.objects.create(name="typo").keys.create(public_key=text)
    with pytest.raises(InvalidInput, match="not an Ed25519 public key"):
        peers.approve(key)

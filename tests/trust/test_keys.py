import secrets

import pytest
from django.core.management import call_command
from django.db import transaction

from agentspaces_django import fleet, group
from agentspaces_django.exceptions import EntryRejected, Misconfigured
from agentspaces_django.models import Peer, Secret, Wrapping
from agentspaces_django.trust.keys import load_keyring
from tests.project.agents import Number


@pytest.fixture
def restart(settings):
    """Makes this process start afresh under these keys."""

    def restart(key, *fallbacks):
        settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = key, list(fallbacks)
        group.reset()

    return restart


def test_changing_the_secret_key_with_a_fallback_loses_no_work(restart, settings, celery):
    old, new = settings.SECRET_KEY, secrets.token_hex()
    before = fleet.submit(Number(value=2))

    restart(new, old)
    call_command("migrate", verbosity=0)
    during = fleet.submit(Number(value=3))
    celery(agents=["squarer"], env={"TEST_SECRET_KEY": new})

    for keys in [(old,), (new, old), (new,)]:
        restart(*keys)
        assert [each.value for each in fleet.gather([before, during], 20)] == [4, 9]
        assert fleet.call(Number(value=4), 20).value == 16


def test_a_new_secret_key_is_wrapped_once(restart, settings):
    count = Wrapping.objects.count()
    restart(secrets.token_hex(), settings.SECRET_KEY)
    load_keyring()
    load_keyring()

    assert Wrapping.objects.count() == count + Secret.objects.count()


def test_a_secret_key_that_unlocks_nothing_is_refused_and_makes_no_new_keys(restart):
    count = Wrapping.objects.count()
    restart("another key")

    with pytest.raises(Misconfigured, match="SECRET_KEY_FALLBACKS"):
        fleet.submit(Number(value=2))
    assert Wrapping.objects.count() == count


def test_a_worker_with_the_wrong_secret_key_or_content_key_refuses_to_start(celery, shared_redis, settings):
    fleet.submit(Number(value=2))
    [meta] = shared_redis.client.keys(f"*{settings.AGENTSPACES['GROUP']}*meta")
    shared_redis.client.hset(meta, "fingerprints", "of another database's key")
    workers = {
        "SECRET_KEY_FALLBACKS": celery(wait=False, env={"TEST_SECRET_KEY": "another key"}),
        "another content key": celery(wait=False),
    }

    for advice, worker in workers.items():
        assert worker.process.wait(60) != 0
        assert advice in worker.output()


def test_a_peer_is_never_registered_in_a_transaction_that_could_roll_back(configure):
    configure(PEER=secrets.token_hex(4))

    with transaction.atomic(), pytest.raises(Misconfigured, match="migrate"):
        load_keyring()
    assert Peer.objects.filter(name=load_keyring().peer).exists()


def test_a_peer_name_that_has_another_key_is_refused(configure):
    peer = Peer.objects.create(name=secrets.token_hex(4))
    configure(PEER=peer.name)

    with pytest.raises(Misconfigured, match="another key"):
        load_keyring()
    peer.delete()


@pytest.mark.parametrize("forge", [lambda sig: bytes(64) + sig[64:], lambda sig: sig[:63], lambda sig: b""])
def test_a_peers_own_witness_vouches_only_for_its_own_signature_of_that_message(forge):
    keyring = load_keyring()
    signer, signature = keyring.sign(b"said")
    assert (
        keyring.verify(signer, b"said", signature)
        == keyring.verify(signer, b"said", signature[:64])
        == "local"
    )
    for message, forged in [(b"other", signature), (b"said", forge(signature))]:
        with pytest.raises(EntryRejected, match="not valid"):
            keyring.verify(signer, message, forged)

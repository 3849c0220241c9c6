import json
import logging
import secrets
import subprocess
import sys
import threading
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from agentspaces_django import fleet
from agentspaces_django.checks import problems
from agentspaces_django.exceptions import Undecided
from agentspaces_django.models import Pause, Peer, Revision
from agentspaces_django.space.verdicts import TAKE, WRITE
from agentspaces_django.trust import credential, provider
from agentspaces_django.trust.credential import published
from agentspaces_django.trust.oidc import Scopes
from tests.support import until
from tests.trust.issuer import SECRET, Issuer
from tests.trust.parts import Job, admit, may, reason_of, store, why_waiting


@pytest.fixture(autouse=True)
def issuer(monkeypatch, caplog):
    monkeypatch.setattr(provider, "RETRY", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    caplog.set_level(logging.DEBUG)
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.open.set()
        server.shutdown()
    logged = "".join(map(caplog.handler.format, caplog.get_records("call")))
    assert not [each for each in (SECRET, *server.issued) if each in logged]


@pytest.fixture(autouse=True)
def oidc(configure, issuer):
    """This process is the peer `own`."""

    def oidc(**changes):
        client = {"TOKEN_URL": f"{issuer.url}/token", "CLIENT_ID": "own", "CLIENT_SECRET": SECRET}
        conf = {"ISSUER": issuer.url, "AUDIENCE": "fleet", **client, **changes}
        configure(PEER="own", AUTHORIZER="agentspaces_django.trust.oidc.Scopes", OIDC=conf)

    oidc()
    admit("authorizer")
    store()
    return oidc


def publish(token, peer="guest"):
    Peer.objects.update_or_create(name=peer, defaults={"token": token})


def judge(token, scopes=None, operation=WRITE, scope="work"):
    publish(token)
    try:
        return (scopes or Scopes()).permits("guest", None, operation, scope)
    except Undecided:
        return "wait"


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({}, True),
        ({"scope": "aspace:space-write:work"}, True),
        ({"scope": None, "scp": ["other", "aspace:space-write"]}, True),
        ({"scope": None, "scp": "other aspace:space-write:work"}, True),
        ({"aud": ["other", "fleet"], "iat": time.time() + 9999}, True),
        ({"scope": "aspace:space-write:workshop aspace:space-take aspace xaspace:space-write"}, False),
        ({"scope": {"aspace:space-write": 1}}, False),
        ({"iss": "http://127.0.0.1:1"}, False),
        ({"aud": "other"}, False),
        ({"aud": None}, False),
        ({"sub": "own"}, False),
        ({"exp": None}, False),
        ({"algorithm": "none"}, False),
        ({"key": ec.generate_private_key(ec.SECP256R1())}, False),
        ({"key": ed25519.Ed25519PrivateKey.generate(), "algorithm": "EdDSA"}, False),
        ({"exp": 1}, "wait"),
        ({"nbf": time.time() + 9999}, "wait"),
    ],
)
def test_a_token_permits_refuses_or_makes_work_wait(issuer, claims, expected):
    assert judge(issuer.token("guest", **claims)) == expected


def test_no_token_waits_and_nonsense_is_refused():
    assert (judge(""), judge("nonsense")) == ("wait", False)


def test_a_symmetric_key_is_refused_even_if_the_provider_lists_it(issuer):
    issuer.keys = [{"kty": "oct", "kid": issuer.kid, "k": "YWFh" * 11}]
    assert judge(issuer.token("guest", key="a" * 33, algorithm="HS256")) is False


def test_the_claim_the_keys_and_the_scope_asked_for_can_be_set(issuer, oidc):
    oidc(PEER_CLAIM="azp", JWKS_URL=f"{issuer.url}/keys")
    assert judge(issuer.token("someone", azp="guest")) is True
    assert judge(issuer.token("guest")) is False
    assert set(issuer.requests) == {"/keys"}

    oidc(SCOPE="aspace:space-take")
    assert may("own") and not may("own", WRITE)


def test_keys_roll_over(issuer, monkeypatch):
    scopes, old = Scopes(), issuer.token("guest")
    assert judge(old, scopes) is True
    for key, algorithm in [
        (rsa.generate_private_key(65537, 2048), "RS256"),
        (ed25519.Ed25519PrivateKey.generate(), "EdDSA"),
    ]:
        issuer.roll_over(key, algorithm)
        assert judge(last := issuer.token("guest"), scopes) is True
    assert judge(old, scopes) == "wait"

    issuer.roll_over()
    monkeypatch.setattr(provider, "KEYS_FRESH_FOR", 0)
    scopes.refresh()
    assert judge(last, scopes) == "wait"


def test_its_own_token_is_replaced_when_its_key_is_withdrawn(issuer):
    scopes = Scopes()
    scopes.refresh()
    issuer.roll_over()
    with pytest.raises(Undecided, match="does not list"):
        scopes.permits("own", None, TAKE, "work")
    scopes.refresh()
    assert scopes.permits("own", None, TAKE, "work")


def test_known_keys_outlast_an_outage_and_the_provider_is_not_hammered(issuer, monkeypatch):
    scopes, token = Scopes(), issuer.token("guest")
    assert judge(token, scopes) is True
    issuer.down = {"/keys", "/token"}
    monkeypatch.setattr(provider, "KEYS_FRESH_FOR", 0)
    scopes.refresh()
    assert judge(token, scopes) is True

    monkeypatch.setattr(provider, "RETRY", 60)
    asked = len(issuer.requests)
    issuer.roll_over()
    scopes.refresh()
    assert judge(issuer.token("guest"), scopes) == "wait"
    assert len(issuer.requests) == asked


def test_processes_of_one_peer_publish_only_new_tokens(issuer, monkeypatch):
    monkeypatch.setattr(credential, "RECHECK", 0)
    first, second, revision = Scopes(), Scopes(), Revision.objects.get().token
    for each in (first, second, first, second, first):
        each.refresh()
    assert len(issuer.issued) == 2 and published("own") == issuer.issued[1]
    assert Revision.objects.get().token == revision

    publish(issuer.token("own", exp=1), "own")
    first.refresh()
    assert published("own") == issuer.issued[0]


def test_a_token_file_is_followed(issuer, oidc, tmp_path):
    oidc(TOKEN_URL=None, TOKEN_FILE=str(file := tmp_path / "token"))
    scopes = Scopes()
    with pytest.raises(Undecided, match="has not published"):
        scopes.permits("own", None, TAKE, "work")
    for scope in ("aspace:space-take", "other"):
        file.write_text(f"{issuer.token('own', scope=scope)}\n")
        scopes.refresh()
        assert published("own") == issuer.issued[-1]
        assert scopes.permits("own", None, TAKE, "work") is (scope != "other")
    file.write_text("half a tok")
    scopes.refresh()
    assert published("own") == issuer.issued[-1]


def test_a_wrong_secret_is_reported_without_being_shown(oidc, caplog):
    oidc(CLIENT_SECRET=(wrong := secrets.token_hex()))
    with pytest.raises(Undecided) as caught:
        fleet.submit(Job(n=1), space="work")
    assert "answered 401" in caplog.text
    assert wrong not in caplog.text + str(caught.value)


def test_a_worker_renews_in_time_and_stops_when_it_cannot(issuer, clerk):
    issuer.life = 2
    clerk()
    first = until(lambda: published("own"))
    until(lambda: published("own") != first)
    assert credential._times(first)[1] > time.time()
    issuer.down = {"/token"}

    def undecided():
        return store().keyring.trust.rules.decided("own/clerk", TAKE, "work") is None

    until(undecided)
    issuer.life, issuer.down = 600, set()
    until(lambda: not undecided())
    assert fleet.call(Job(n=1), 10) == 1


def test_work_waits_for_a_token_and_for_the_keys_but_not_for_a_missing_scope(issuer, visitor, clerk):
    late, refused = visitor(), visitor()
    publish(issuer.token(refused.name, scope="aspace:space-take"), refused.name)
    issuer.down = {"/keys"}
    waits, dies = late.submit(1), refused.submit(2)
    seen = clerk()
    assert "answered 503" in why_waiting(waits, 0.5)

    issuer.down = set()
    assert "the authorizer refuses" in reason_of(dies)
    assert seen == []
    publish(issuer.token(late.name), late.name)
    assert waits.result(10) == 1


def test_a_provider_that_hangs_delays_no_other_rule(issuer, clerk):
    issuer.open.clear()
    clerk()
    until(lambda: issuer.requests)
    Pause.objects.create()
    until(lambda: store().keyring.trust.rules.pauses("own/clerk", "work"), 2)


def test_a_script_of_another_peer_publishes_its_token_before_it_exits(clerk, settings, monkeypatch):
    conf = settings.AGENTSPACES
    own = {"PEER": "script", "OIDC": conf["OIDC"] | {"CLIENT_ID": "script"}}
    monkeypatch.setenv("TEST_AGENTSPACES", json.dumps(conf | own))
    code = (
        "import django; django.setup(); from agentspaces_django import fleet;"
        "from tests.trust.parts import Job;"
        "print(fleet.space('work').write(Job(n=5)).id)"
    )
    written = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    clerk()

    assert fleet.task(written.stdout.strip()).result(10) == 5


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"ISSUER": None, "AUDIENCE": None}, "ISSUER, AUDIENCE"),
        ({"CLIENT_SECRET": None}, "CLIENT_SECRET"),
        ({"TOKEN_URL": None}, "either TOKEN_FILE or TOKEN_URL"),
        ({"TOKEN_FILE": "token"}, "either TOKEN_FILE or TOKEN_URL"),
    ],
)
def test_incomplete_settings_fail_the_check(oidc, changes, advice):
    assert problems() == []
    oidc(**changes)
    [problem] = problems()
    assert advice in problem.msg

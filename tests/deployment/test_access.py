"""TLS, and users that have the manual's ACL rules and no more."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from agentspaces_django import fleet, space
from agentspaces_django.exceptions import Misconfigured
from tests.deployment.load import Parcel, awaiting, directly
from tests.deployment.servers import LOGIN, Sentinels, documented
from tests.project.agents import Number
from tests.support import until


def test_the_documented_rules_allow_what_the_scripts_call_and_no_more():
    source = "".join(each.read_text() for each in Path(space.__file__).parent.rglob("*.lua"))
    called = {name.lower() for name in re.findall(r"call\('([A-Z]+)'", source)}
    sent = {"select", "ping", "eval", "evalsha", "blpop", "ssubscribe", "wait"}
    allowed = {rule[1:].partition("|")[0] for rule in documented("The fleet") if rule.startswith("+")}
    assert allowed == called | sent, "Bring the rules in docs/deployment.md up to date."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (lambda url: url.partition("?")[0], "ssl_ca_certs"),
        (lambda url: url.replace("127.0.0.1", "localhost"), "certificate that is not trusted"),
        (lambda url: url.replace(LOGIN, "fleet:wrong@"), "refused this user"),
        (lambda url: url.replace("rediss", "rediss+cluster"), "not a cluster"),
    ],
)
def test_a_connection_that_cannot_work_says_why(servers, configure, courier, change, advice):
    configure(REDIS_URL=change(servers.address("rediss", [servers.node()])))
    for way in (directly, awaiting):
        with pytest.raises(Misconfigured, match=advice):
            way(Parcel(number=1))


@pytest.mark.slow
@pytest.mark.parametrize("servers", ["redis", "valkey"], indirect=True)
def test_the_user_reaches_only_its_group_and_needs_its_rules(servers, configure, courier):
    server = servers.node()
    configure(REDIS_URL=servers.address("rediss", [server]))
    assert directly(Parcel(number=1)).status() == "queued"

    server.client.execute_command("ACL", "SETUSER", "fleet", "-zadd")
    with pytest.raises(Misconfigured, match="ACL rules"):
        directly(Parcel(number=2))
    configure(GROUP="another")
    with pytest.raises(Misconfigured, match="ACL rules"):
        directly(Parcel(number=3))


@pytest.mark.slow
def test_a_client_certificate_is_shown(servers, configure, run, courier, certificates):
    server = servers.node()
    server.client.config_set("tls-auth-clients", "yes")
    shown = {"ssl_certfile": certificates / "node.pem", "ssl_keyfile": certificates / "node.key"}
    configure(REDIS_URL=servers.address("rediss", [server], **shown))
    run(courier)
    assert fleet.call(Parcel(number=4, text="x" * 2_000_000), 20) == 4


def control(*arguments):
    command = [sys.executable, "-m", "celery", "-A", "workers", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def use_the_broker(worker, log):
    control("call", "tests.project.tasks.ordinary", "--args", f'["{log}"]')
    until(log.exists, 40)
    assert "squarer" in control("inspect", "fleet", "--timeout", "20", "-d", worker.node).stdout


@pytest.mark.slow
def test_celery_uses_the_same_redis_as_its_broker(servers, configure, celery, tmp_path):
    configure(REDIS_URL=servers.address("rediss", [servers.node(rules=["Celery's broker"])], "/1"))
    worker = celery(agents=["squarer"])
    use_the_broker(worker, tmp_path / "ran")
    worker.stop()
    assert servers.denials() == set()
    assert "insecure" not in worker.output()


@pytest.mark.slow
def test_a_worker_and_its_broker_follow_the_sentinels(servers, configure, celery, tmp_path):
    redis = Sentinels(servers)
    configure(REDIS_URL=redis.url)
    worker = celery(agents=["squarer"])
    pids = worker.pids()

    redis.primary.kill()
    until(lambda: redis.named() not in (None, redis.primary.port), 40)

    use_the_broker(worker, tmp_path / "ran")
    assert [fleet.call(Number(value=3), 20).pid] == pids
    assert servers.denials() == set()


@pytest.mark.slow
def test_a_worker_asks_for_a_broker_when_redis_is_a_cluster(configure):
    configure(REDIS_URL="redis+cluster://127.0.0.1:1")
    ended = control("worker")
    assert ended.returncode and "Set CELERY_BROKER_URL" in ended.stderr

from unittest.mock import patch
from urllib.parse import urlencode

import pytest
from django.core.checks import run_checks

from agentspaces_django.exceptions import Misconfigured
from agentspaces_django.redis_url import parse
from agentspaces_django.testing import RedisServer
from tests.deployment.load import Parcel, directly
from tests.deployment.servers import Sentinels, online
from tests.support import until


def reported(deploy=True):
    found = run_checks(tags=["agentspaces"], include_deployment_checks=deploy)
    return {each.id.removeprefix("agentspaces."): each.msg for each in found if each.id != "agentspaces.W106"}


@pytest.mark.parametrize(
    ("url", "shown", "first"),
    [
        ("redis://", "redis://localhost:6379/0", "redis://localhost:6379/0?"),
        ("rediss://u:p%40@[::1]:7/2?protocol=3", "rediss://[::1]:7/2", "rediss://u:p%40@[::1]:7/2?"),
        ("unix://:p@/run/r.sock?db=3", "unix:///run/r.sock", "unix://:p@/run/r.sock?db=3"),
        ("redis+cluster://:p@a,b:7", "redis+cluster://a:6379,b:7", "redis://:p@a:6379/0?"),
        (
            "redis+sentinel://:p@a,b:7/main/1?sentinel_password=s",
            "redis+sentinel://a:26379,b:7/main/1",
            "redis://:p@a:26379/1?",
        ),
    ],
)
def test_a_url_is_shown_without_its_passwords(url, shown, first):
    assert (str(parse(url)), parse(url).at()) == (shown, first)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"REDIS_URL": "redis+sentinel://:hunter2@a:26379"}, "/service/0"),
        ({"REDIS_URL": "redis+sentinel://a,,b/main"}, "/service/0"),
        ({"REDIS_URL": "redis+cluster://a/1"}, "only database 0"),
        ({"REDIS_URL": "redis://a,b/0"}, "redis+cluster://"),
        ({"REDIS_URL": "redis://a:99999/0"}, "redis://host:6379/0"),
        ({"REDIS_URL": "redis://a?ssl_ca_certs=ca.pem"}, "starts with rediss"),
        ({"REDIS_URL": "rediss://a?ssl_ca_certs=/no/ca.pem"}, "no such file"),
        ({"REDIS_URL": "redis://:hunter2@a?colour=red"}, "'colour'"),
        ({"REPLICATION": {"ACKS": True}}, "whole number"),
        ({"REPLICATION": {"TIMEOUT": "5s"}}, "between 1 ms and 3 s"),
    ],
)
def test_a_wrong_setting_fails_with_advice(configure, given, advice):
    configure(**given)
    said = reported(deploy=False)["E001"]
    assert advice in said and "hunter2" not in said


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://localhost", set()),
        ("unix:///run/redis.sock", set()),
        ("redis://redis.invalid", {"W101", "W102"}),
        ("redis://:p@redis.invalid", {"W102"}),
        ("rediss://user@redis.invalid", {"W101"}),
        ("rediss://:p@redis.invalid?ssl_cert_reqs=none", {"W103"}),
        ("rediss+sentinel://:p@a.invalid/main", {"W104"}),
        ("rediss+cluster://:p@a.invalid,b.invalid", {"W105"}),
    ],
)
def test_the_url_is_judged_for_production(configure, url, expected):
    configure(REDIS_URL=url)
    with patch("agentspaces_django.checks.server.server_risks", return_value=[]):  # Nothing is to connect.
        assert reported().keys() == expected


@pytest.mark.parametrize("name", ["CELERY_BROKER_URL", "CELERY_BROKER_READ_URL"])
def test_a_cluster_is_no_risk_beside_a_broker_of_the_projects_own(configure, settings, name):
    configure(REDIS_URL="rediss+cluster://:p@a.invalid,b.invalid")
    setattr(settings, name, "memory://")
    with patch("agentspaces_django.checks.server.server_risks", return_value=[]):
        assert reported() == {}


def test_a_provider_without_tls_and_an_absent_redis_are_warnings(configure, tmp_path):
    configure(REDIS_URL=f"unix://{tmp_path}/none", PROVIDERS={"far": {"BASE_URL": "http://llm.invalid/v1"}})
    assert reported().keys() == {"W107", "W109"}


def test_redis_is_asked_about_memory_persistence_and_replicas(configure, children, tmp_path):
    password = "shared"
    config = "repl-diskless-sync-delay 0", f"masterauth {password}"

    def start(name, *more):
        return children.enter_context(RedisServer(tmp_path / name, *config, *more, password=password))

    primary = start("primary", "shutdown-on-sigterm now force nosave")
    configure(REDIS_URL=primary.url)
    assert reported().keys() == {"W112", "W115", "W118"}

    primary.client.config_set("maxmemory", "1gb", "maxmemory-policy", "volatile-lru", "appendonly", "yes")
    configure(REPLICATION={"ACKS": 1})
    assert reported().keys() == {"E113", "E117"}

    primary.client.config_set("maxmemory-policy", "noeviction")
    replica = start("first", f"replicaof 127.0.0.1 {primary.port}")
    until(lambda: online(primary) == 1)
    assert reported().keys() == {"W120"}
    start("second", f"replicaof 127.0.0.1 {primary.port}")
    until(lambda: online(primary) == 2)
    assert reported() == {}

    configure(REPLICATION={})
    primary.client.config_set("maxmemory", primary.client.info()["used_memory"])
    with patch("agentspaces_django.checks.server.time") as clock:
        clock.time.return_value = 0
        assert reported().keys() == {"W114", "W119", "W121"}
    configure(REDIS_URL=replica.url)
    assert "is a replica" in reported()["E111"]
    configure(REDIS_URL=replica.url.replace(password, "wrong"))
    assert reported().keys() == {"E108"}


def test_an_old_redis_is_an_error():
    with patch("redis.Redis.info", return_value={"redis_version": "6.2.14"}):
        assert "6.2.14" in reported()["E110"]


@pytest.mark.slow
def test_the_primary_is_asked_through_its_sentinels(servers, configure):
    redis = Sentinels(servers)
    configure(REDIS_URL=redis.url, REPLICATION={"ACKS": 1})
    assert reported().keys() == {"W112", "W115"}
    configure(REDIS_URL=redis.url.replace("finding", "wrong"))
    assert "sentinel_password" in reported()["E108"]
    configure(REDIS_URL=redis.url.replace("/main/", "/mian/"))
    assert "no Sentinel knows a live primary of 'mian'" in reported()["W109"]
    configure(REDIS_URL=redis.sentinels[0].url.replace("redis", "rediss", 1) + f"?{urlencode(servers.trust)}")
    assert "is a Sentinel" in reported()["E111"]
    with pytest.raises(Misconfigured, match=r"redis\+sentinel://"):
        directly(Parcel(number=1))

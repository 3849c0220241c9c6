"""Primaries that are killed, replaced or emptied while tasks are being submitted and run."""

import signal
import time
from contextlib import suppress

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from redis.exceptions import ConnectionError, ResponseError

from agentspaces_django import fleet
from agentspaces_django.exceptions import Misconfigured, NotReplicated, RedisUnavailable, TaskLost
from agentspaces_django.group import connect
from agentspaces_django.runtime import outbox
from agentspaces_django.space.faces import BLOCKING, block
from tests.deployment.load import Load, Parcel, awaiting, directly, through_the_outbox
from tests.deployment.servers import Cluster, Sentinels, online
from tests.support import until

pytestmark = pytest.mark.slow


def parcels():
    return Load(lambda number: Parcel(number=number))


def lost(load):
    """The numbers of the acknowledged tasks that Redis no longer has. All others must give their result."""
    until(lambda: outbox.count() == 0)
    tasks = load.tasks
    results = dict(zip(tasks, fleet.gather(tasks.values(), 40, return_exceptions=True), strict=True))
    gone = {number for number, result in results.items() if isinstance(result, TaskLost)}
    assert all(result == number for number, result in results.items() if number not in gone)
    print(f"{len(tasks)} acknowledged, {len(gone)} lost, {len(load.refusals)} refused")
    return gone


def is_subscribed_at(server):
    store = block(connect(BLOCKING))
    return server.client.pubsub_shardnumsub(store.link.address.channel(store.listener.process))[0][1] == 1


def promoted(replicas):
    with suppress(ConnectionError):  # Sentinel ends the connections of a server that it reconfigures.
        return next((each for each in replicas if each.client.info("replication")["role"] == "master"), None)


def cut_off(replicas, primary):
    for replica in replicas:
        replica.client.config_set("masterauth", "wrong")
    primary.client.client_kill_filter(_type="replica")


def let_back(replicas, password):
    for replica in replicas:
        replica.client.config_set("masterauth", password)


@pytest.mark.parametrize(
    ("servers", "layout"), [("redis", Sentinels), ("valkey", Cluster)], indirect=["servers"]
)
def test_killing_the_primary_loses_no_acknowledged_submit(servers, layout, configure, run, courier):
    redis = layout(servers)
    configure(REDIS_URL=redis.url, REPLICATION={"ACKS": 1, "TIMEOUT": "500ms"})
    run(courier)

    with parcels().running() as load:
        until(load.grown_by(20))
        # On loopback a replica is never behind, so a kill alone would prove nothing.
        cut_off(redis.replicas, redis.primary)
        until(lambda: outbox.count() > 1 and any(isinstance(each, NotReplicated) for each in load.refusals))
        redis.primary.kill()
        let_back(redis.replicas, servers.password)
        until(load.grown_by(20), 60)

    assert lost(load) == set()
    successor = until(lambda: promoted(redis.replicas))
    until(lambda: is_subscribed_at(successor))
    assert servers.denials() == set()


def test_without_acks_a_failover_loses_what_no_replica_had(servers, configure, run, courier):
    redis = Sentinels(servers)
    configure(REDIS_URL=redis.url)
    run(courier)

    with parcels().running() as load:
        until(load.grown_by(20))
        early = set(load.tasks)
        until(load.grown_by(20))
        cut_off(redis.replicas, redis.primary)
        until(load.grown_by(10))
        redis.primary.kill()
        let_back(redis.replicas, servers.password)
        until(load.grown_by(20), 60)

    gone = lost(load)
    assert not gone & early
    assert all(gone & sent.keys() for sent in load.sent.values())


@pytest.mark.parametrize("servers", ["valkey"], indirect=True)
def test_a_replaced_primary_is_left_while_it_still_takes_writes(servers, configure, run, courier):
    redis = Sentinels(servers)
    configure(REDIS_URL=redis.url)
    run(courier)
    assert fleet.call(Parcel(number=1), 20) == 1

    def fail_over():
        try:
            return redis.sentinels[0].client.execute_command("SENTINEL", "FAILOVER", "main")
        except ResponseError:  # It has yet to hear from a replica.
            time.sleep(0.1)

    until(fail_over)
    successor = until(lambda: promoted(redis.replicas))
    until(lambda: is_subscribed_at(successor))

    assert redis.primary.client.info("replication")["role"] == "master"
    tasks = [way(Parcel(number=2)) for way in (directly, awaiting)]
    assert fleet.gather(tasks, 20) == [2, 2]
    successor.client.select(2)
    assert all(successor.client.keys(f"*:r:{task.id}") for task in tasks)


def test_a_group_follows_its_slot_to_a_replica_and_to_another_shard(servers, configure, run, courier):
    cluster = Cluster(servers)
    configure(REDIS_URL=cluster.url)
    run(courier)
    source, target, slot = cluster.replicas[0], cluster.others[0], cluster.slot

    def migrate(most):
        if keys := cluster.tell(source, "GETKEYSINSLOT", slot, most):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 5000, auth=servers.password)
        return keys

    with parcels().running() as load:
        until(load.grown_by(10))
        cluster.tell(source, "FAILOVER")
        until(lambda: promoted([source]) and is_subscribed_at(source))
        until(load.grown_by(10))

        until(lambda: cluster.owner(according_to=target) == source.port)
        cluster.tell(target, "SETSLOT", slot, "IMPORTING", cluster.name(source))
        cluster.tell(source, "SETSLOT", slot, "MIGRATING", cluster.name(target))
        assert migrate(50)
        with pytest.raises(RedisUnavailable, match="moving the group"):
            directly(Parcel(number=-1))
        until(lambda: not migrate(500))
        for node in (target, source):
            cluster.tell(node, "SETSLOT", slot, "NODE", cluster.name(target))
        until(lambda: is_subscribed_at(target))
        until(load.grown_by(10))

    assert lost(load) == set()
    assert servers.denials() == set()
    configure(REDIS_URL=servers.address("rediss", [source]))
    with pytest.raises(Misconfigured, match=r"redis\+cluster://"):
        fleet.space("work").write(Parcel(number=0))


@pytest.mark.parametrize("servers", ["redis", "valkey"], indirect=True)
def test_a_submit_that_no_replica_has_is_refused_and_so_is_its_repeat(servers, configure, courier):
    primary = servers.node()
    replica = servers.node(f"replicaof 127.0.0.1 {primary.port}")
    url = servers.address("rediss", [primary])
    configure(REDIS_URL=url, REPLICATION={"ACKS": 1, "TIMEOUT": "50ms"})
    until(lambda: online(primary))
    replica.signal(signal.SIGSTOP)

    # The repeat finds its task, so its connection has no write of its own for WAIT to wait for.
    primary.client.set(f"as:{{{servers.group}}}:chore:memory", "")  # Nor a note that there is room.
    for submit in (fleet.submit, async_to_sync(fleet.asubmit)):
        with pytest.raises(NotReplicated, match="only 0 of the 1 replicas"):
            submit(Parcel(number=0), key="once")
    for way, text in ((awaiting, ""), (directly, "x" * 100_000)):
        with pytest.raises(NotReplicated):
            way(Parcel(number=1, text=text))
    kept = through_the_outbox(Parcel(number=2))
    with transaction.atomic():
        fleet.submit(Parcel(number=0), key="once")
    assert outbox.count() == 2

    replica.signal(signal.SIGCONT)
    configure(REPLICATION={"ACKS": 1, "TIMEOUT": 3})
    repeated = fleet.submit(Parcel(number=0), key="once")
    until(lambda: outbox.relay() or outbox.count() == 0)
    assert all(replica.client.keys(f"*:r:{task.id}") for task in (kept, repeated))

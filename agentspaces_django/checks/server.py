"""`manage.py check --deploy`: what Redis says of itself. It needs only INFO, as hosts often forbid CONFIG."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from django.core.checks import CheckMessage, Error, Warning
from redis.exceptions import RedisError

from ..conf import Settings
from ..exceptions import Misconfigured
from ..space import refusals
from ..space.address import Address

Info = dict[str, Any]

MOST_SKEW = 5.0


def _kind(info: Info, address: Address) -> Iterator[CheckMessage]:
    """Once it is the wrong kind of server, nothing else about it matters."""
    mode, version = info.get("redis_mode", info.get("server_mode")), str(info["redis_version"])
    if int(version.partition(".")[0]) < 7:
        hint = "Upgrade it to 7.0 or later, or to Valkey."
        yield Error(f"Redis at {address} is version {version}.", hint=hint, id="agentspaces.E110")
    elif mode == "sentinel":
        hint = "Write AGENTSPACES['REDIS_URL'] as redis+sentinel://host1,host2/service."
        yield Error(f"Redis at {address} is a Sentinel.", hint=hint, id="agentspaces.E111")
    elif mode == "cluster" and address.url.kind != "cluster":
        hint = "Start AGENTSPACES['REDIS_URL'] with redis+cluster://."
        yield Error(f"Redis at {address} is a node of a cluster.", hint=hint, id="agentspaces.E111")
    elif info["role"] != "master":
        hint = "Name the primary, or its Sentinels, in AGENTSPACES['REDIS_URL']."
        yield Error(f"Redis at {address} is a replica.", hint=hint, id="agentspaces.E111")


def _memory(info: Info) -> Iterator[CheckMessage]:
    limit, policy = info.get("maxmemory", 0), info.get("maxmemory_policy")
    if not limit:
        yield Warning(
            "Redis has no maxmemory, so a backlog grows until the host kills it, and no submit is refused.",
            hint="Set maxmemory to about half of the host's memory, with maxmemory-policy noeviction.",
            id="agentspaces.W112",
        )
    elif policy != "noeviction":
        yield Error(
            f"Redis evicts keys (maxmemory-policy {policy}), which would lose tasks.",
            hint="Set maxmemory-policy to noeviction, or give the fleet a Redis of its own.",
            id="agentspaces.E113",
        )
    elif (share := info["used_memory"] / limit) > 0.75:
        yield Warning(
            f"Redis uses {share:.0%} of its maxmemory. Submits are refused from 90%.",
            hint="Give it more memory, or shorten AGENTSPACES['RETENTION'].",
            id="agentspaces.W114",
        )


def _persistence(info: Info) -> Iterator[CheckMessage]:
    if not info.get("aof_enabled"):
        yield Warning(
            "Redis has no append-only file. A restart loses all since its last snapshot, on replicas too.",
            hint="Set appendonly yes.",
            id="agentspaces.W115",
        )
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        yield Error(
            "Redis's last write to its disk failed.",
            hint="Its log says why. Look for a full disk, or a folder that it may not write.",
            id="agentspaces.E116",
        )


def _replicas(info: Info, acks: int) -> Iterator[CheckMessage]:
    listed = (info.get(f"slave{number}", {}) for number in range(info.get("connected_slaves", 0)))
    online = sum(each.get("state") == "online" for each in listed)
    setting = "AGENTSPACES['REPLICATION']['ACKS']"
    if online < acks:
        yield Error(
            f"{setting} is {acks}, but Redis has {online} replicas online, so every submit fails.",
            hint="Add replicas, or lower the setting.",
            id="agentspaces.E117",
        )
    elif not online:
        yield Warning(
            "Redis has no replica, so the fleet stops with its host, and its tasks are lost with its disk.",
            hint="Add replicas, under Sentinel or in a cluster.",
            id="agentspaces.W118",
        )
    elif not acks:
        yield Warning(
            "Submits do not wait for a replica, so a failover can lose the latest.",
            hint=f"Set {setting} to 1.",
            id="agentspaces.W119",
        )
    elif online == acks:
        yield Warning(
            f"{setting} asks for every replica, so submits fail while any one server is down.",
            hint="Add a replica, unless you would rather have them fail.",
            id="agentspaces.W120",
        )


def _clock(info: Info, asked: float, answered: float) -> Iterator[CheckMessage]:
    theirs = info.get("server_time_usec", asked * 1e6) / 1e6
    if (skew := max(asked - theirs, theirs - answered)) > MOST_SKEW:
        yield Warning(
            f"Redis's clock and this machine's differ by {skew:.0f} s, so leases would end early or late.",
            hint="Run NTP on every machine.",
            id="agentspaces.W121",
        )


def server_risks(conf: Settings) -> list[CheckMessage]:
    asked = time.time()
    with closing(Address(conf.redis_url, conf.group)) as address:
        try:
            with address.client() as client:
                info: Info = client.info()
        except (RedisError, OSError) as error:
            try:
                refusals.raise_if_misconfigured(address, error)
            except Misconfigured as wrong:
                return [Error(str(wrong), id="agentspaces.E108")]
            # It is only a warning, as an image is often checked where it is built.
            message = f"Redis was not checked. {refusals.unavailable(address, error)}"
            return [Warning(message, id="agentspaces.W109")]
    return list(_kind(info, address)) or [
        *_memory(info),
        *_persistence(info),
        *_replicas(info, conf.replication.acks),
        *_clock(info, asked, time.time()),
    ]

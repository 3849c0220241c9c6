"""Redis and two workers, each in a network namespace of its own. The machine's own network is not touched."""

import json
import os
import secrets
import subprocess
import tempfile
from dataclasses import make_dataclass
from pathlib import Path

import pytest
import redis

from agentspaces_django import fleet
from agentspaces_django.testing import CeleryWorker, RedisServer
from tests.deployment.programs import from_debian, lacking
from tests.support import until

pytestmark = pytest.mark.slow

Survey = make_dataclass("Survey", [("folder", str), ("late", str)])

SUBNETS = {"east": "10.0.1", "west": "10.0.2"}


class Network:
    """A cable from Redis's namespace to each site's."""

    def __init__(self, children):
        self._program, ip = from_debian("ip", "iproute2"), self._ip
        self._stem = f"fleet-{secrets.token_hex(4)}"
        for site in ("redis", *SUBNETS):
            ip("netns", "add", self._name(site))
            children.callback(ip, "netns", "delete", self._name(site))
        for site, subnet in SUBNETS.items():
            hub, far = self._name("redis"), self._name(site)
            ip("-n", hub, "link", "add", site, "type", "veth", "peer", "name", "uplink", "netns", far)
            for namespace, device, host in ((hub, site, 1), (far, "uplink", 2)):
                ip("-n", namespace, "address", "add", f"{subnet}.{host}/24", "dev", device)
                ip("-n", namespace, "link", "set", device, "up")

    def _ip(self, *arguments):
        subprocess.run([self._program, *arguments], check=True)

    def _name(self, site):
        return f"{self._stem}-{site}"

    def place(self, child, site):
        child._command = [self._program, "netns", "exec", self._name(site), *child._command]
        return child

    def plug(self, site, state):
        self._ip("-n", self._name("redis"), "link", "set", site, state)


@pytest.fixture
def network(children):
    if os.geteuid() != 0:
        lacking("root")
    return Network(children)


@pytest.fixture
def start_worker(network, children, configure, settings, tmp_path):
    folder = children.enter_context(tempfile.TemporaryDirectory())  # A socket's path must be short.
    password, addresses = secrets.token_hex(16), " ".join(f"{subnet}.1" for subnet in SUBNETS.values())
    server = RedisServer(Path(folder), f"bind {addresses}", f"unixsocket {folder}/socket", password=password)
    url = f"unix://:{password}@{folder}/socket"
    server.client = redis.Redis.from_url(url)
    children.enter_context(network.place(server, "redis"))
    configure(REDIS_URL=url)

    def start_worker(site):
        conf = settings.AGENTSPACES | {"REDIS_URL": server.url.replace("127.0.0.1", f"{SUBNETS[site]}.1")}
        env = {
            "DJANGO_SETTINGS_MODULE": "tests.deployment.project.settings",
            "TEST_AGENTSPACES": json.dumps(conf),
            "TEST_RELEASE": "sites",
            "TEST_SITE": site,
        }
        worker = network.place(CeleryWorker(tmp_path / f"{site}.log", env=env), site)
        children.callback(lambda: print(worker.output()))
        children.callback(worker.kill)
        return worker.start().wait()

    return start_worker


def test_a_worker_that_is_cut_off_loses_its_work_and_its_late_writes(network, start_worker, tmp_path):
    def both(site, stage):
        return lambda: len(list(tmp_path.glob(f"{site}-*.{stage}"))) == 2

    east = start_worker("east")
    tasks = fleet.submit_many([Survey(str(tmp_path), late) for late in ("step", "result")])
    until(both("east", "started"))
    network.plug("east", "down")
    (tmp_path / "east.go").touch()
    until(both("east", "writing"))
    west = start_worker("west")

    # The leases have ten minutes left, so it is the silence that moves the work.
    until(both("west", "started"), 60)
    assert east.pids() == []
    network.plug("east", "up")
    until((tmp_path / "east-step.refused").exists, 40)
    until(east.pids)

    assert [task.status() for task in tasks] == ["running"] * 2
    (tmp_path / "west.go").touch()
    assert fleet.gather(tasks, 20) == ["west"] * 2
    assert [event.data for event in tasks[0].events() if event.type == "token"] == ["west"]
    west.stop()
    assert fleet.call(Survey(str(tmp_path), "step"), 20) == "east"

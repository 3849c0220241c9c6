"""Real Sentinels and clusters on loopback. They speak only TLS, and the fleet has only the documented ACL."""

import re
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.retry import Retry

from agentspaces_django.testing import RedisServer
from agentspaces_django.testing.processes import free_port
from agentspaces_django.testing.redis_server import find_server
from tests.deployment.programs import from_debian
from tests.support import until

MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"
PASSWORD = "p@ss/w:rd;,"  # Each of these means something in a URL.
LOGIN = f"fleet:{quote(PASSWORD, safe='')}@"


def documented(title):
    """The rules in the manual's block that has this comment."""
    return re.search(rf"^# {title}\n(.+?)\n(?:\n|```)", MANUAL.read_text(), re.M | re.S)[1].split()


def fleet_user(group, *further):
    rules = [rule for title in ("The fleet", *further) for rule in documented(title)]
    return f"user fleet on >{PASSWORD} " + " ".join(rules).replace("GROUP", group)


def make_certificates(folder):
    """A private CA, and a certificate that it signs for 127.0.0.1."""
    openssl = from_debian("openssl", "openssl")

    def make(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = [openssl, "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca", "-addext", "keyUsage=critical,keyCertSign")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    make("node", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
    return folder


class Servers(ExitStack):
    """Servers that share a CA and an administrator's password."""

    def __init__(self, folder, certificates, group, program=None):
        super().__init__()
        self.folder, self.certificates, self.group = folder, certificates, group
        self.program, self.password = program or find_server(), secrets.token_hex(16)
        self.trust = {"ssl_ca_certs": str(certificates / "ca.pem")}
        self.nodes = []

    def start(self, *config, arguments=()):
        port, files = free_port(), self.certificates
        lines = [
            "port 0",
            f"tls-port {port}",
            f'tls-cert-file "{files}/node.pem"',
            f'tls-key-file "{files}/node.key"',
            f'tls-ca-cert-file "{files}/ca.pem"',
            "tls-auth-clients no",
            "tls-replication yes",
            *config,
        ]
        options = {"command": [self.program, *arguments], "port": port, "password": self.password}
        server = RedisServer(self.folder / str(port), *lines, **options)
        login = {"password": self.password, "ssl": True, **self.trust}
        server.client = redis.Redis("127.0.0.1", port, protocol=2, retry=Retry(NoBackoff(), 0), **login)
        self.callback(server.kill)
        return server.start().wait()

    def node(self, *config, rules=()):
        replication = f"masterauth {self.password}", "repl-diskless-sync-delay 0"
        self.nodes.append(self.start(fleet_user(self.group, *rules), *replication, *config))
        return self.nodes[-1]

    def address(self, form, servers, path="", **options):
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in servers)
        return f"{form}://{LOGIN}{hosts}{path}?{urlencode(self.trust | options)}"

    def denials(self):
        """What the ACL refused, but for the library's name, which Celery can do without sending."""
        alive = [each for each in self.nodes if each.process.poll() is None]
        found = {entry["object"] for each in alive for entry in each.client.acl_log(100)}
        return found - {"client|setinfo"}


def online(primary):
    info = primary.client.info("replication")
    return sum(info[f"slave{number}"]["state"] == "online" for number in range(info["connected_slaves"]))


class Sentinels:
    """A primary, two replicas and three Sentinels."""

    def __init__(self, servers):
        rules = ["Celery's broker"]
        self.primary = servers.node(rules=rules)
        self.replicas = [
            servers.node(f"replicaof 127.0.0.1 {self.primary.port}", rules=rules) for _ in range(2)
        ]
        until(lambda: online(self.primary) == 2)
        config = [
            f"sentinel monitor main 127.0.0.1 {self.primary.port} 2",
            f"sentinel auth-pass main {servers.password}",
            "sentinel down-after-milliseconds main 2000",
            "sentinel failover-timeout main 4000",
            "user finder on >finding " + " ".join(documented("On each Sentinel")),
        ]
        self.sentinels = [servers.start(*config, arguments=["--sentinel"]) for _ in range(3)]
        login = {"sentinel_username": "finder", "sentinel_password": "finding"}
        self.url = servers.address("rediss+sentinel", self.sentinels, "/main/2", **login)
        until(lambda: all(map(self._is_ready, self.sentinels)))

    def named(self):
        """The primary's port, if the Sentinels agree."""
        ports = {each.client.sentinel_masters()["main"]["port"] for each in self.sentinels}
        return ports.pop() if len(ports) == 1 else None

    def _is_ready(self, sentinel):
        known = sentinel.client.sentinel_masters()["main"]
        return (known["num-other-sentinels"], known["num-slaves"]) == (2, 2)


class Cluster:
    """Three shards. The first has the group's slot, and two replicas."""

    def __init__(self, servers):
        config = "cluster-enabled yes", "tls-cluster yes", "cluster-node-timeout 2000"
        buses = [free_port() for _ in range(5)]
        nodes = [servers.node(*config, f"cluster-port {bus}", rules=["In a cluster"]) for bus in buses]
        self.primary, *self.others = self.shards = nodes[:3]
        self.replicas = nodes[3:]
        self.slot = key_slot(servers.group.encode())
        rest = [slot for slot in range(16384) if slot != self.slot]
        owned = [self.slot, rest[0]], rest[1:8000], rest[8000:]
        for epoch, (shard, slots) in enumerate(zip(self.shards, owned, strict=True), 1):
            self.tell(shard, "ADDSLOTS", *slots)
            self.tell(shard, "SET-CONFIG-EPOCH", epoch)
        for index, node in enumerate(nodes):
            for other, bus in zip(nodes[:index], buses, strict=False):
                self.tell(node, "MEET", "127.0.0.1", other.port, bus)
        until(lambda: all(b"cluster_state:ok" in self.tell(each, "INFO") for each in nodes))
        for replica in self.replicas:
            self.tell(replica, "REPLICATE", self.name(self.primary))
        until(lambda: online(self.primary) == 2)
        until(lambda: all(self.tell(each, "NODES").count(b"slave") == 2 for each in nodes))
        self.url = servers.address("rediss+cluster", nodes[:3])

    @staticmethod
    def tell(node, *command):
        connection = node.client.connection_pool.get_connection()
        try:
            connection.send_command("CLUSTER", *command)
            return connection.read_response()
        finally:
            node.client.connection_pool.release(connection)

    def name(self, node):
        return self.tell(node, "MYID")

    def owner(self, according_to):
        """The port of the group's primary."""
        ranges = self.tell(according_to, "SLOTS")
        return next(primary[1] for first, last, primary, *_ in ranges if first <= self.slot <= last)

"""A private Redis."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import redis

from ..exceptions import Misconfigured
from .processes import Child, free_port

_CONDA_PREFIX = Path(sys.prefix) / "redis"


def _installed() -> str | None:
    path = os.pathsep.join([*os.get_exec_path(), str(_CONDA_PREFIX / "bin")])
    return shutil.which("redis-server", path=path) or shutil.which("valkey-server", path=path)


def _installation() -> list[list[str]]:
    """The commands that install Redis here without asking for a password."""
    if shutil.which("apt-get") and os.geteuid() == 0:
        return [["apt-get", "update", "-qq"], ["apt-get", "install", "-y", "-qq", "redis-server"]]
    if shutil.which("brew"):
        return [["brew", "install", "redis"]]
    for conda in filter(shutil.which, ["micromamba", "mamba", "conda"]):
        channel = ["--override-channels", "-c", "conda-forge"]
        return [[conda, "create", "-y", "-q", "-p", str(_CONDA_PREFIX), *channel, "redis-server"]]
    return []


def find_server(*, install: bool = False) -> str:
    """The path of `redis-server` or `valkey-server`."""
    if install and not _installed():
        for command in _installation():
            print(f"Redis is not installed. Running: {shlex.join(command)}", file=sys.stderr, flush=True)
            subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
    if found := _installed():
        return found
    advice = "sudo apt-get install redis-server" if shutil.which("apt-get") else "brew install redis"
    raise Misconfigured(f"Neither redis-server nor valkey-server is on PATH. Install one: {advice}")


class RedisServer(Child):
    """Redis on a free loopback port, behind a random password, with its files in `directory`.

    `config` holds further lines of redis.conf, such as "appendonly yes". It keeps its port across restarts.
    `command` is another program to run, and the arguments that follow its redis.conf.
    """

    def __init__(
        self, directory: Path, *config: str, command: Sequence[str] = (), port: int = 0, password: str = ""
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.port, password = port or free_port(), password or secrets.token_hex(16)
        self.url = f"redis://:{password}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        # Escaped, the path may hold any character.
        quoted = "".join(f"\\x{byte:02x}" for byte in os.fsencode(directory.resolve()))
        lines = [
            "bind 127.0.0.1",
            f"port {self.port}",
            f"requirepass {password}",
            f'dir "{quoted}"',
            'save ""',
        ]
        file = directory / "redis.conf"
        file.touch(0o600)
        file.write_text("\n".join([*lines, *config, ""]))
        program, *arguments = command or [find_server()]
        super().__init__([program, str(file.resolve()), *arguments], directory / "redis.log")

    def is_ready(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.ConnectionError:
            return False

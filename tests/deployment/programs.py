"""Finds the programs that these tests run, and installs those that are missing."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

VALKEY = Path(sys.prefix) / "valkey"


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"It needs {what}.")


def _find(name, installation, advice):
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", str(VALKEY / "bin")])
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another pytest process may be installing.
        for command in [] if shutil.which(name, path=path) else installation:
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return shutil.which(name, path=path) or lacking(advice)


def from_debian(name, package):
    commands = [["apt-get", "update", "-qq"], ["apt-get", "install", "-y", "-qq", package]]
    return _find(name, commands if shutil.which("apt-get") and os.geteuid() == 0 else [], package)


def find_valkey():
    """Debian 12 has none, so it comes from conda-forge."""
    conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    command = [conda, "create", "-y", "-q", "-p", VALKEY, "--override-channels", "-c", "conda-forge"]
    commands = [[*command, "valkey-server"]] if conda else []
    return _find("valkey-server", commands, "valkey-server, or micromamba to install it")

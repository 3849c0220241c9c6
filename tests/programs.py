"""Programs that slow tests need, and Debian 12 lacks. `python -m tests.programs` fetches what is missing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# PostgreSQL refuses to run as root, and the user that it runs as instead cannot enter root's home.
AS_ROOT = os.geteuid() == 0
_CACHES = "/var/cache" if AS_ROOT else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
CACHE = Path(_CACHES, "agentspaces-django-tests")

NO_POSTGRES = "Install PostgreSQL with pgvector 0.8 or later, or micromamba, which then fetches both."
NO_NODE = "Install Node.js 20 or later with npm, or micromamba, which then fetches them."


def _find(name, packages, suits, elsewhere=()):
    """The first folder of programs that suits. If there is none, the cache gets one from conda-forge."""
    folders = [*map(Path, os.get_exec_path()), *elsewhere, CACHE / name / "bin"]
    conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if conda and not any(map(suits, folders)):
        channel = ["--override-channels", "-c", "conda-forge"]
        subprocess.run([conda, "create", "-y", "-q", "-p", CACHE / name, *channel, *packages], check=True)
    return next(filter(suits, folders), None)


def _said(*command):
    return subprocess.check_output(command, text=True).strip()


def _has_pgvector(folder):
    if not ((folder / "initdb").exists() and (folder / "pg_config").exists()):
        return False
    return Path(_said(folder / "pg_config", "--sharedir"), "extension", "vector.control").exists()


def _has_node(folder):
    if not ((folder / "node").exists() and (folder / "npm").exists()):
        return False
    return int(_said(folder / "node", "--version").removeprefix("v").partition(".")[0]) >= 20


def find_postgres():
    debians = Path("/usr/lib/postgresql").glob("*/bin")
    return _find("postgres", ["postgresql", "pgvector>=0.8"], _has_pgvector, debians)


def find_node():
    return _find("node", ["nodejs>=20"], _has_node)


if __name__ == "__main__":
    lacking = [advice for find, advice in [(find_postgres, NO_POSTGRES), (find_node, NO_NODE)] if not find()]
    sys.exit("\n".join(lacking) or None)

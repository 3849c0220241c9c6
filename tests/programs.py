"""Programs that tests need, and Debian 12 lacks. `python -m tests.programs [NAME]` prints their folders."""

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
NO_PYTHON = "Install Python 3.13, or micromamba, which then fetches it."


def _find(name, packages, suits, elsewhere=()):
    """The first folder of programs that suits. If there is none, the cache gets one from conda-forge."""
    folders = [*map(Path, os.get_exec_path()), *elsewhere, CACHE / name / "bin"]
    conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if conda and not any(map(suits, folders)):
        channel = ["--override-channels", "-c", "conda-forge"]
        command = [conda, "create", "-y", "-q", "-p", CACHE / name, *channel, *packages]
        subprocess.run(command, check=True, stdout=sys.stderr)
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


def _has_python(folder):
    """A version manager's shim may be there and not run."""
    python = folder / "python3.13"
    return python.exists() and subprocess.run([python, "-V"], capture_output=True).returncode == 0


def find_python():
    return _find("python", ["python=3.13"], _has_python)


def find_postgres():
    debians = Path("/usr/lib/postgresql").glob("*/bin")
    return _find("postgres", ["postgresql", "pgvector>=0.8"], _has_pgvector, debians)


def find_node():
    return _find("node", ["nodejs>=20"], _has_node)


if __name__ == "__main__":
    finders = {
        "postgres": (find_postgres, NO_POSTGRES),
        "node": (find_node, NO_NODE),
        "python": (find_python, NO_PYTHON),
    }
    for name in sys.argv[1:] or finders:
        find, advice = finders[name]
        print(find() or sys.exit(advice))

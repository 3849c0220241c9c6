"""The virtualenv that holds the peers."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parent.parent
_WANTED = Path(__file__).with_name("peers.txt")
_HOME = ROOT / "build" / "peers"


@cache
def python() -> Path:
    """Its interpreter. It is made on first use, and again when `peers.txt` changes."""
    program, installed = _HOME / "bin" / "python", _HOME / _WANTED.name
    if not installed.exists() or installed.read_text() != _WANTED.read_text():
        print(f"Installing the peers in {_HOME}", file=sys.stderr)
        uv = ["nice", find_uv_bin(), "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "-p", sys.executable, _HOME], check=True)
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "-p", program, "-r", _WANTED], check=True
        )
        installed.write_text(_WANTED.read_text())
    return program


def versions() -> dict[str, str]:
    listed = subprocess.check_output([find_uv_bin(), "-q", "pip", "list", "--format=json", "-p", python()])
    return {each["name"]: each["version"] for each in json.loads(listed)}

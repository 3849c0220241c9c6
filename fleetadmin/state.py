"""The directory that holds the site's database, Redis files, logs and secrets."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path


def directory(*parts: str) -> Path:
    """`.fleetadmin/` here, or $FLEETADMIN_STATE, or a directory in it. Only its owner can enter it."""
    root = Path(os.environ.get("FLEETADMIN_STATE") or ".fleetadmin").resolve()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = root.joinpath(*parts)
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def secret(name: str, entropy: int) -> str:
    """The text of the file `name`, which is made from `entropy` random bytes on first use."""
    path = directory() / name
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_hex(entropy))
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole and replaces nothing, so processes that start together all read one value.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()

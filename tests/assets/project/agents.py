import os
import secrets
from pathlib import Path

from agentspaces_django import agent, asset
from tests.support import until


@agent
class Gauge:
    @asset
    def readings(self, folder: str):
        Path(folder, f"query-{secrets.token_hex(8)}").touch()
        until(Path(folder, "answer").exists, 60)
        return [{"pid": os.getpid(), "nonce": secrets.token_hex(8)}]

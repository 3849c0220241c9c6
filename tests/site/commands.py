"""The site's commands, run as a user runs them."""

import os
import re
import sys
from contextlib import suppress

import psutil

from agentspaces_django.testing.processes import Child
from tests.support import until


def environment(state, **changes):
    """Keeps the developer's own provider, and the test project's settings, out of the site."""
    unset = dict.fromkeys(["OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL", "FLEETADMIN_AGENTS"], "")
    site = {"DJANGO_SETTINGS_MODULE": "fleetadmin.settings", "FLEETADMIN_STATE": str(state)}
    return {**os.environ, **unset, **site, **changes}


class SiteCommand(Child):
    """It is ready when its workers are. `started` then has every process under it."""

    def __init__(self, directory, *arguments, **env):
        self.state, self.started = directory / "state", []
        command = [sys.executable, "-m", "fleetadmin", *arguments]
        super().__init__(command, directory / "output.log", environment(self.state, **env))

    def is_ready(self):
        if not re.search(r"^(Request|Open) ", self.output(), re.MULTILINE):
            return False
        self.started = psutil.Process(self.process.pid).children(recursive=True)
        return True

    def find(self, pattern):
        match = re.search(pattern, self.output(), re.MULTILINE)
        assert match, f"{pattern!r} is not in:\n{self.output()}"
        return match

    def finish(self):
        """Its exit status, once it has ended and left no process."""
        code = self.process.wait(60)
        assert len(self.started) >= 9  # Redis, and four workers with a pool process each.
        until(lambda: not self._survivors(), timeout=5)
        return code

    def kill(self):
        super().kill()
        for process in self._survivors():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _survivors(self):
        found = []
        for process in self.started:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

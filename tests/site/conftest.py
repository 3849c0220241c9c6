import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def _installed(playwright):
    names = ["chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path]
    return next(filter(None, map(shutil.which, names)), None)


def _install():
    commands = [[sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]]
    if Path("/etc/debian_version").exists() and os.geteuid() == 0:
        apt = ["apt-get", "-qq", "-y"]
        commands = [[*apt, "update"], [*apt, "install", "--no-install-recommends", "chromium"]]
    for command in commands:
        with suppress(subprocess.TimeoutExpired, OSError):
            env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
            subprocess.run(command, env=env, stdin=subprocess.DEVNULL, timeout=600, check=False)


# Playwright keeps an event loop running on this thread, so it must be gone before other modules' tests.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if not _installed(playwright):
            _install()
        if not (path := _installed(playwright)):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("Chromium is missing and could not be installed. Try `playwright install chromium`.")
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)

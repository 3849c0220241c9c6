"""`python -m examples`, on real Redis and Celery workers."""

import re
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from agentspaces_django.testing import HttpError
from examples import NAMES
from tests.examples.accounts import README, account
from tests.site.commands import environment
from tests.support import until


@pytest.fixture
def start(tmp_path, children):
    def start(*arguments, **env):
        command = [sys.executable, "-m", "examples", *arguments]
        process = subprocess.Popen(
            command,
            cwd=README.parents[1],
            env=environment(tmp_path, **env),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        children.enter_context(process)
        children.callback(process.terminate)
        return process

    return start


def finish(process):
    """Its exit status and output, once its workers have gone too."""
    output = process.communicate(timeout=100)[0]
    workers = [int(each) for each in re.findall(r"^Worker .* process (\d+)", output, re.MULTILINE)]
    assert len(workers) == 2, output
    until(lambda: not any(map(psutil.pid_exists, workers)))
    assert "Traceback" not in output and "Lost Redis" not in output
    return process.returncode, output


@pytest.fixture
def silent_model(model):
    over = threading.Event()
    model.script = lambda request: over.wait(100) and ""
    yield model
    over.set()


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_it_prints_what_the_readme_shows(start, name):
    code, output = finish(start(name))

    assert code == 0, output
    assert output.endswith(f"\n\n{account(name)}\nStopped the workers and Redis.\n")


@pytest.mark.slow
def test_a_provider_that_refuses_a_reaction_ends_the_example_with_its_reason(start, model):
    model.script = lambda request: HttpError(401, "That key is revoked.")

    code, output = finish(start("judges", OPENAI_BASE_URL=model.base_url, OPENAI_MODEL="mine"))

    assert code == 1
    assert "mine, at OPENAI_BASE_URL" in output and "That key is revoked" in output


@pytest.mark.slow
def test_it_gives_up_at_its_timeout(start, silent_model):
    code, output = finish(start("judges", "--timeout", "1s", OPENAI_BASE_URL=silent_model.base_url))

    assert code == 1 and "did not end in 1 s" in output


@pytest.mark.slow
def test_a_signal_stops_all_that_it_started(start, silent_model):
    process = start("auction", OPENAI_BASE_URL=silent_model.base_url)
    until(lambda: silent_model.requests, timeout=60)
    process.send_signal(signal.SIGTERM)

    code, output = finish(process)
    assert code == 143 and "Stopped by SIGTERM" in output


def test_an_unknown_name_is_refused_with_the_known_ones(start, tmp_path):
    process = start("jugdes")
    output = process.communicate()[0]

    assert process.returncode == 2 and all(name in output for name in NAMES)
    assert list(tmp_path.iterdir()) == []

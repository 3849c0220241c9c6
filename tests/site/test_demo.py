import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentspaces_django.testing import HttpError
from fleetadmin import state
from fleetadmin.demo.bill import bill
from fleetadmin.demo.script import TIDES
from tests.site.commands import SiteCommand, environment


def test_the_demo_survives_the_kill_and_leaves_no_process(tmp_path):
    with SiteCommand(tmp_path, "demo") as demo:
        assert demo.finish() == 0, demo.output()

    demo.find(r"^Model +scripted")
    killed = demo.find(r"kill -9 (orchestrator-\d)")[1]
    takeover = demo.find(r"(orchestrator-\d) took over [\d.]+ s after the kill")
    assert takeover[1] != killed
    assert f"> {TIDES['French']}\n" in demo.output()[takeover.end() :]
    assert "fleet_summarizer is not run again" in demo.output()[takeover.end() :]
    demo.find(r"5 finished, [01] cut off.\nNo finished model call was paid for twice")
    assert "Lost Redis" not in demo.output()
    # The append-only file has every value that Redis ever held, the deleted journals too.
    written = b"".join(file.read_bytes() for file in demo.state.glob("demo/redis/appendonlydir/*"))
    assert b"work:Brief" in written and b":j:" in written
    private = [
        "tides",
        "Tides",
        "French",
        "coasts",
        "Soleil",
        "marées",
        "fleet_summarizer",
        "briefing",
        "delegating",
    ]
    assert [word for word in private if word.encode() in written] == []


def test_the_bill_shows_a_finished_call_that_was_repeated(model):
    model.requests += [{"messages": [{"content": text}]} for text in ("cut", "cut", "twice", "twice")]
    model.abandoned.append(model.requests[0])

    assert bill(model).endswith("4 model calls: 3 finished, 1 cut off.\nPaid for twice: 1.")


@pytest.mark.slow
def test_a_provider_that_refuses_fails_the_demo_with_its_reason(tmp_path, model):
    model.script = lambda request: HttpError(401, "That key is revoked.")

    with SiteCommand(tmp_path, "demo", OPENAI_BASE_URL=model.base_url, OPENAI_MODEL="mine") as demo:
        assert demo.finish() == 1

    demo.find(r"^Model +mine, at OPENAI_BASE_URL")
    demo.find(r"CommandError: .*That key is revoked")


@pytest.mark.parametrize(
    ("arguments", "cause"), [([" "], "may not be blank"), (["--timeout", "soon"], "'soon'")]
)
def test_bad_arguments_are_refused_before_anything_starts(tmp_path, arguments, cause):
    command = [sys.executable, "-m", "fleetadmin", "demo", *arguments]
    done = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)

    assert done.returncode != 0
    assert cause in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "demo").exists()


def test_those_who_start_together_agree_on_one_private_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETADMIN_STATE", str(tmp_path / "state"))

    with ThreadPoolExecutor(16) as pool:
        [secret] = set(pool.map(lambda _: state.secret("key", 32), range(16)))

    [file] = (tmp_path / "state").iterdir()
    assert len(secret) == 64 and file.read_text() == secret
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)

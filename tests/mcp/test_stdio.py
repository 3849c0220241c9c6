"""`manage.py fleet mcp`."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import StdioServerParameters

from agentspaces_django.tasks.task import Status, Task
from tests.mcp.calling import NEW, connected, eventually, export, request
from tests.mcp.test_tools import EXPORTED
from tests.support import until

pytestmark = pytest.mark.slow

# A project that prints as it starts, and again as it ends.
NOISY = (
    "import atexit, sys; print('starting'); atexit.register(print, 'ending');"
    "from django.core.management import execute_from_command_line as run; run(sys.argv)"
)


def arguments(login):
    return ["-c", NOISY, "fleet", "mcp", login]


def environment():
    return {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}


async def test_the_official_client_lists_calls_cancels_and_hears(gate, user, version):
    started = []

    async def hear(progress, total, message):
        started.append(message)

    server = StdioServerParameters(command=sys.executable, args=arguments(user.username), env=environment())
    async with connected(server, version, listen=True) as session:
        assert await session.names() == EXPORTED
        result = await session.call("fleet_cook", {"dish": "pie"})
        assert result.structured_content == {"served": "pie", "for": str(user.pk)}
        call = asyncio.create_task(session.call("fleet_cook", {"dish": "slow"}, progress_callback=hear))
        await eventually(lambda: started)
        call.cancel()
        await eventually(lambda: Task(started[0].split()[1]).status() == Status.CANCELLED)
        await export("local/inspector")
        await session.told_of([*EXPORTED, "fleet_inspector"])


@pytest.mark.parametrize("ending", ["end of input", "signal", "disabled user"])
def test_stdout_holds_only_messages_and_an_ending_cancels_calls(gate, user, ending, children):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    child = subprocess.Popen(
        [sys.executable, *arguments(user.username)], env=environment(), text=True, **pipes
    )
    children.enter_context(child)
    children.callback(child.kill)
    call = request(NEW, "tools/call", name="fleet_cook", arguments={"dish": "slow"})["json"]
    call["params"]["_meta"]["progressToken"] = 0
    print(json.dumps(call), file=child.stdin, flush=True)
    task = Task(json.loads(child.stdout.readline())["params"]["message"].split()[1])
    if ending == "end of input":
        child.stdin.close()
    elif ending == "signal":
        child.terminate()
    else:
        user.is_active = False
        user.save()
    code, errors = child.wait(20), child.stderr.read()
    assert all(json.loads(line)["jsonrpc"] for line in child.stdout)
    assert "starting" in errors and "ending" in errors and "Traceback" not in errors
    assert (code, "is not active" in errors) == ((1, True) if ending == "disabled user" else (0, False))
    until(lambda: task.status() == Status.CANCELLED)


def test_an_unknown_user_is_refused():
    done = subprocess.run([sys.executable, *arguments("nobody")], capture_output=True, env=environment())
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"There is no user 'nobody'" in done.stderr

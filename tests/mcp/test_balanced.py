"""The official clients, through a balancer with no affinity, to two web processes with no lifespan."""

import asyncio
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from agentspaces_django.tasks.task import Status, Task
from tests.api.agents import kitchen
from tests.mcp.agents import office
from tests.mcp.calling import OLD, PATH, balancer, bare, connected, eventually, export, standing
from tests.mcp.test_http import begin, cancel, cook
from tests.mcp.test_tools import TODAY
from tests.programs import NO_NODE, find_node

pytestmark = pytest.mark.slow

BOTH = ["fleet_cook", "fleet_forecaster"]


@pytest.fixture
def hosts(web):
    return [web(UVICORN_LIFESPAN="off").host for _ in range(2)]


@pytest.fixture
def arrive(run):
    gate, agents = kitchen()
    yield lambda: asyncio.to_thread(run, *agents, *office())
    gate.set()


async def cancelled(progress):
    await eventually(lambda: Task(progress[0].split()[1]).status() == Status.CANCELLED)


async def test_the_python_client(hosts, token, version, arrive):
    progress = []

    async def hear(count, total, message):
        progress.append(message)

    await export("local/cook", "local/forecaster")
    async with balancer(hosts) as url, connected(url, version, token, listen=True) as session:
        assert await session.names() == []
        worker = await arrive()
        await session.told_of(BOTH)
        for _ in hosts:
            result = await session.call("fleet_forecaster", {"about": "today"})
            assert result.structured_content == {"result": TODAY}
        call = asyncio.create_task(session.call("fleet_cook", {"dish": "slow"}, progress_callback=hear))
        await eventually(lambda: progress)
        call.cancel()
        await cancelled(progress)
        await asyncio.to_thread(worker.drain, 0)
        await session.told_of([])


async def test_one_process_cancels_a_call_that_another_holds(gate, hosts, token):
    async with bare(hosts[0], token) as holding, bare(hosts[1], token) as other:
        await begin(other)
        holding.headers["Mcp-Session-Id"] = other.headers["Mcp-Session-Id"]
        slow = cook(OLD, "slow")
        slow["json"]["params"]["_meta"] = {"progressToken": 1}
        async with holding.stream("POST", **slow) as call:
            await other.post(PATH, json=cancel())
            assert b"The task was cancelled." in await call.aread()


@pytest.fixture(scope="session")
def node_env():
    if not (folder := find_node()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_NODE)
    return os.environ | {"PATH": os.pathsep.join([str(folder), *os.get_exec_path()])}


@pytest.fixture(scope="session")
def script(pytestconfig, node_env):
    """client.js, beside its packages in pytest's cache."""
    source = Path(__file__).with_name("typescript")
    pinned = hashlib.sha256((source / "package.json").read_bytes()).hexdigest()[:12]
    directory = pytestconfig.cache.mkdir(f"mcp-{pinned}-{os.environ.get('PYTEST_XDIST_WORKER', 'main')}")
    shutil.copytree(source, directory, dirs_exist_ok=True)
    options = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(["npm", "install", *options], cwd=directory, env=node_env, check=True)
    return directory / "client.js"


async def test_the_typescript_client(script, node_env, hosts, token, version, arrive):
    async def said():
        return json.loads(await asyncio.wait_for(node.stdout.readline(), 30))

    async def call(name, cancel=False, **arguments):
        node.stdin.write(
            json.dumps({"name": name, "arguments": arguments, "cancel": cancel}).encode() + b"\n"
        )
        return await said()

    await export("local/cook", "local/forecaster")
    async with balancer(hosts) as url:
        env = {"MCP_URL": url, "MCP_TOKEN": token, "MCP_MODE": "legacy" if version == OLD else "auto"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        node = await asyncio.create_subprocess_exec("node", script, env=node_env | env, **pipes)
        try:
            assert await said() == {"version": version, "tools": []}
            worker = await arrive()
            assert await said() == {"changed": BOTH}
            for about, expected in [("today", {"result": TODAY}), ("week", {"result": [TODAY]})]:
                answer = await call("fleet_forecaster", about=about)
                assert (answer.get("result"), answer["progress"][1]) == (expected, "Looking outside"), answer
            await cancelled((await call("fleet_cook", cancel=True, dish="slow"))["progress"])
            await asyncio.to_thread(worker.drain, 0)
            assert await said() == {"changed": []}
        finally:
            node.kill()
            await node.wait()


async def test_an_open_stream_does_not_keep_a_server_from_stopping(web, token, version):
    server = web()
    async with bare(server.host, token, version) as client, standing(client, version) as stream:
        assert stream.status_code == 200
        server.process.terminate()
        await asyncio.to_thread(server.process.wait, 20)
    assert "Traceback" not in server.output()

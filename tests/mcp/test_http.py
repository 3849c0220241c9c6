"""The endpoint, as a bare HTTP client meets it."""

import asyncio
import json
import subprocess
import sys

import pytest
from django.test import Client

from agentspaces_django.models import Token
from agentspaces_django.tasks.task import Status, Task
from agentspaces_django.trust import tokens
from agentspaces_django.web.mcp import http
from tests.api.calling import waiting
from tests.mcp.calling import OLD, PATH, bare, eventually, export, request, standing

HELLO = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def cook(version, dish):
    return request(version, "tools/call", name="fleet_cook", arguments={"dish": dish})


def cancel():
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}}


def said(response):
    return json.loads(response.text.rpartition("data: ")[2])


def problem(response):
    return response.status_code, response.json()["error"]["message"]


async def begin(client):
    response = await client.post(**request(OLD, "initialize", **HELLO))
    client.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]


async def test_only_a_bearer_token_is_accepted(host, version, user):
    browser = Client()
    await browser.aforce_login(user)
    async with bare(host, None, version) as client:
        for headers in (
            {},
            {"Authorization": "Bearer asp_wrong"},
            {"Cookie": browser.cookies.output(header="")},
        ):
            for method in ("GET", "POST"):
                response = await client.request(
                    method, PATH, headers={k: v.strip() for k, v in headers.items()}
                )
                assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


async def test_hosts_and_origins_are_checked(host, token):
    async def status(**headers):
        return (await client.post(**request(OLD, "ping") | {"headers": headers})).status_code

    async with bare(host, token) as client:
        assert await status(Host="rebound.example") == 400
        assert await status(Origin="https://other.example") == await status(Origin="null") == 403
        assert (
            await status(Origin=f"http://{host}") == await status(Origin="https://a.trusted.example") == 200
        )


async def test_bodies_and_rates_have_the_apis_limits(host, token, configure):
    async def chunks():
        yield b" " * 600
        yield b" " * 600

    configure(API={"MAX_BODY": 1000, "RATE": "3/hour"})
    async with bare(host, token) as client:
        for body in (b" " * 1001, chunks()):
            response = await client.post(PATH, content=body)
            assert problem(response) == (413, "The body is over the limit of 1000 bytes.")
        responses = [await client.post(**request(OLD, "ping")) for _ in range(3)]
    assert [each.status_code for each in responses] == [200, 200, 429]
    assert int(responses[2].headers["Retry-After"]) > 0


async def test_a_malformed_request_is_a_client_error(host, token, version, caplog):
    async with bare(host, token, version) as client:
        for body in (b"", b"{", b"[]", b"\xff", b'{"method": []}', b"[" * 5000, b'{"method": "initialize"}'):
            response = await client.post(PATH, content=body, headers={"Content-Type": "application/json"})
            assert response.status_code == 400, body
        assert (await client.delete(PATH)).status_code == 405
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


async def revoke(user):
    await Token.objects.filter(user=user).adelete()


async def disable(user):
    user.is_active = False
    await user.asave()


@pytest.mark.parametrize("shut_out", [revoke, disable])
async def test_losing_access_ends_streams_and_calls(gate, host, token, user, version, sent, shut_out):
    async with bare(host, token, version) as client, standing(client, version) as stream:
        assert stream.status_code == 200
        call = asyncio.create_task(client.post(**cook(version, "slow")))
        await eventually(lambda: sent and waiting("end:"))
        await shut_out(user)
        await stream.aread()
        assert "served" not in (await call).text
        await eventually(lambda: not waiting("end:") and Task(sent[0]).status() == Status.CANCELLED)
        assert (await client.post(**cook(version, "pie"))).status_code == 401


async def test_a_client_that_goes_away_cancels_its_task(gate, host, token, version, sent):
    async with bare(host, token, version) as client:
        call = asyncio.create_task(client.post(**cook(version, "slow")))
        await eventually(lambda: sent and waiting("end:"))
        call.cancel()
    await eventually(lambda: not waiting("end:") and Task(sent[0]).status() == Status.CANCELLED)


async def test_a_slow_call_is_kept_alive(gate, host, token, monkeypatch):
    monkeypatch.setattr(http, "KEEP_ALIVE_INTERVAL", 0.02)
    async with bare(host, token) as client, client.stream("POST", **cook(OLD, "slow")) as call:
        lines = call.aiter_lines()
        assert (call.headers["Content-Type"], await anext(lines)) == ("text/event-stream", ": keep-alive")
        gate.set()
        [data] = [line async for line in lines if line.startswith("data: ")]
    assert json.loads(data.removeprefix("data: "))["result"]["structuredContent"]["served"] == "slow"


@pytest.fixture
def other_token(make_user):
    return tokens.issue(make_user())


async def test_a_cancellation_reaches_only_its_own_session_and_user(gate, host, token, other_token, sent):
    async with bare(host, token) as client, bare(host, token) as second, bare(host, other_token) as other:
        await begin(client)
        await begin(second)
        other.headers["Mcp-Session-Id"] = client.headers["Mcp-Session-Id"]
        calls = [asyncio.create_task(each.post(**cook(OLD, "slow"))) for each in (client, second, other)]
        await eventually(lambda: len(set(sent)) == 3)
        assert (await client.post(PATH, json=cancel())).status_code == 202
        assert "cancelled" in (await calls[0]).text
        gate.set()
        assert [said(await each)["result"]["isError"] for each in calls] == [True, False, False]


async def test_a_cancellation_may_overtake_its_call(gate, host, token):
    async with bare(host, token) as client:
        await begin(client)
        await client.post(PATH, json=cancel())
        assert "cancelled" in (await client.post(**cook(OLD, "slow"))).text


async def test_a_request_sent_twice_in_a_session_runs_once(gate, host, token):
    async with bare(host, token) as client:
        await begin(client)
        first, again, other = [said(await client.post(**cook(OLD, dish))) for dish in ("pie", "pie", "stew")]
    assert first == again and not first["result"]["isError"]
    assert "used that request id" in other["result"]["content"][0]["text"]


async def test_a_stream_that_reopens_hears_what_it_missed(gate, host, token):
    async def next_id(**headers):
        async with standing(client, OLD, **headers) as stream:
            async for line in stream.aiter_lines():
                if line.startswith("id: "):
                    return line.removeprefix("id: ")
        raise AssertionError("The stream ended.")

    async with bare(host, token) as client:
        await begin(client)
        await export("local/inspector")
        first = await next_id()
        await export("*", allowed=False)
        assert await next_id(**{"Last-Event-ID": first}) != first


async def test_a_user_has_only_so_many_streams(host, token, version, configure):
    configure(MCP={"MAX_STREAMS": 1})
    async with bare(host, token, version) as client:
        async with standing(client, version) as first, standing(client, version) as second:
            assert (first.status_code, second.status_code) == (200, 429)
        async with asyncio.timeout(20):
            while second.status_code == 429:
                async with standing(client, version) as second:
                    pass
    assert second.status_code == 200


@pytest.mark.slow
async def test_an_outage_is_told_without_its_details(own_redis, host, token, version):
    async with bare(host, token, version) as client:
        own_redis.kill()
        response = await client.post(**request(version, "tools/list"))
    assert said(response)["error"]["message"] == "The fleet is unavailable. Try again."


def test_under_wsgi_it_says_what_to_do():
    response = Client(enforce_csrf_checks=True).post(PATH, {}, "application/json")
    assert response.status_code == 501
    assert "needs ASGI" in response.json()["error"]["message"]


@pytest.mark.slow
def test_the_sdk_is_not_imported_until_it_is_used():
    code = (
        "import sys, tests.project.asgi, tests.project.urls, agentspaces_django.management.commands.fleet;"
        "sys.exit('mcp' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

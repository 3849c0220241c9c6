"""HTTP to the providers, on the hub. The SDK would cost far more CPU, and parse what is only carried."""

import asyncio
import atexit
import json
import os
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache
from urllib.parse import parse_qsl, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from ..space.hub import hub, inherited, on_hub
from .catalog import Upstream
from .wire import Refusal, Request

CONNECT_TIMEOUT = 5.0

BROKEN = (aiohttp.ClientError, TimeoutError, OSError)

_PASSED_BACK = ("x-request-id", "retry-after", "retry-after-ms", "x-should-retry")

_sessions: list[aiohttp.ClientSession] = []


def _new_session() -> aiohttp.ClientSession:
    import httpx2

    connector = aiohttp.TCPConnector(limit=0, ssl=httpx2.create_ssl_context())
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def session() -> AbstractAsyncContextManager[aiohttp.ClientSession]:
    """Under `fleet_test`, each request runs on an event loop of its own, which a session must not outlive."""
    if not on_hub():
        return _new_session()
    if not _sessions:
        _sessions.append(_new_session())
    return nullcontext(_sessions[0])


@cache
def _route(base_url: str, path: str) -> tuple[URL, str | None]:
    """The URL, and the proxy for it. aiohttp would read the environment anew for each call, on a thread."""
    parts, proxies = urlsplit(base_url), getproxies()
    proxy = None if proxy_bypass(parts.netloc) else proxies.get(parts.scheme) or proxies.get("all")
    return URL(parts._replace(path=parts.path.rstrip("/") + path).geturl()), proxy


async def post(
    client: aiohttp.ClientSession, upstream: Upstream, request: Request, body: bytes
) -> aiohttp.ClientResponse:
    url, proxy = _route(upstream.base_url, request.path)
    headers = CIMultiDict(request.headers)
    headers["content-type"] = "application/json"
    if upstream.api_key:
        headers["authorization"] = f"Bearer {upstream.api_key}"
    headers.update(upstream.headers)
    return await client.post(
        url.extend_query(request.query) if request.query else url,
        data=body,
        headers=headers,
        proxy=proxy,
        allow_redirects=False,
        timeout=aiohttp.ClientTimeout(
            sock_connect=min(upstream.timeout, CONNECT_TIMEOUT), sock_read=upstream.timeout
        ),
    )


def passed_back(response: aiohttp.ClientResponse) -> dict[str, str]:
    headers = response.headers
    return {name: headers[name] for name in _PASSED_BACK if name in headers and headers[name].isascii()}


def was_received(error: BaseException) -> bool:
    """Whether the provider may have the request, and so may charge for it."""
    return not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)


def unreachable(upstream: Upstream, error: BaseException) -> Refusal:
    """The exception's own words may hold the URL, and so a password."""
    if isinstance(error, TimeoutError):
        return Refusal(504, "provider_timeout", f"The provider {upstream.provider!r} timed out.", retry=None)
    message = f"The connection to the provider {upstream.provider!r} failed ({type(error).__name__})."
    return Refusal(502, "provider_unreachable", message, retry=None)


def without_keys(upstream: Upstream, refusal: Refusal) -> Refusal:
    """Providers quote the key that they refuse, whole or in part."""
    error = refusal.error
    if refusal.status == 401:
        message = f"The provider {upstream.provider!r} refused the model server's key."
        error = {"type": "authentication_error", "code": "invalid_api_key", "message": message}
    text, url = json.dumps(error), urlsplit(upstream.base_url)
    in_query = [value for name, value in parse_qsl(url.query) if "version" not in name]
    for secret in (upstream.api_key, url.password, *in_query, *upstream.headers.values()):
        if secret and len(secret) >= 8:  # Local servers are given words such as `none`.
            text = text.replace(json.dumps(secret)[1:-1], "[key]")
    error = json.loads(text)
    clean = Refusal(refusal.status, None, error["message"], note=refusal.note, details=error)
    clean.headers = refusal.headers
    return clean


@atexit.register
def _close() -> None:
    for session in _sessions:
        asyncio.run_coroutine_threadsafe(session.close(), hub().loop).result(CONNECT_TIMEOUT)


def _after_fork() -> None:
    inherited.append(_sessions.copy())
    _sessions.clear()


os.register_at_fork(after_in_child=_after_fork)

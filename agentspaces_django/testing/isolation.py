"""Keeps a test away from the project's own Redis and providers."""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx2
from django.conf import settings as django_settings
from django.core.signals import setting_changed
from django.dispatch import Signal

from ..agents import declarations
from ..conf import reset as forget_settings
from ..exceptions import Misconfigured
from ..group import reset
from ..llm.calls import ModelCall
from ..llm.served import FLEET_HOST
from ..serving.catalog import address_of, providers, providers_of
from ..serving.wire import PATHS
from ..space.address import Address
from ..space.hub import hub
from .model import ScriptedModel


def bypass_service(call: ModelCall) -> None:
    """Makes a served call a direct one, as a server elsewhere might call any provider."""
    request = call.request
    if request.url.host == FLEET_HOST:
        call.provider = providers_of(str(call.model))[0]
        with suppress(Misconfigured):  # It has no provider, and stays a call that the guard refuses.
            base_url, api_key = address_of(providers()[call.provider])
            request.url = httpx2.URL(base_url.rstrip("/") + request.url.path.removeprefix("/v1"))
            request.headers["host"] = request.url.netloc.decode()
            request.headers["authorization"] = f"Bearer {api_key or 'none'}"


def redirecting(start: Callable[[ModelCall], None], model: ScriptedModel) -> Callable[[ModelCall], None]:
    """A client that was made at import time, or given a base_url, does not follow the settings."""

    def redirected(call: ModelCall) -> None:
        bypass_service(call)
        path = call.request.url.path
        endpoint = next((each for each in PATHS if path.endswith(each)), path)
        call.request.url = httpx2.URL(model.base_url + endpoint)
        start(call)

    return redirected


@contextmanager
def receiving(signal: Signal, receiver: Callable[..., None]) -> Iterator[None]:
    signal.connect(receiver)
    try:
        yield
    finally:
        signal.disconnect(receiver)


@contextmanager
def isolated(redis_url: str, base_url: str | None, overrides: Any) -> Iterator[None]:
    """Whatever the test sets AGENTSPACES to, it stays in a group of its own, which is deleted afterwards."""
    group, declared = f"test-{secrets.token_hex(8)}", set(declarations.declared)

    def pin(setting: str, value: Any, enter: bool, **kwargs: Any) -> None:
        if setting == "AGENTSPACES" and enter:
            conf = {**(value or {}), "REDIS_URL": redis_url, "GROUP": group}
            conf.pop("REPLICATION", None)  # The tests' Redis has no replicas.
            if base_url:
                providers = conf.get("PROVIDERS") or {"default": {}}
                scripted = {"BASE_URL": base_url, "API_KEY": None}
                conf["PROVIDERS"] = {name: {**each, **scripted} for name, each in providers.items()}
            django_settings.AGENTSPACES = conf  # This lands in the override that is being made.
            forget_settings()  # An earlier receiver may have read the project's own.

    with receiving(setting_changed, pin):
        overrides.AGENTSPACES = {**getattr(django_settings, "AGENTSPACES", {}), "AGENTS": None}
        try:
            yield
        finally:
            reset()
            # Once the hub has had a turn, the heartbeat has stopped.
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), hub().loop).result()
            for path in declarations.declared.keys() - declared:
                if "<locals>" in path:  # A module is imported only once, so its agents must stay.
                    del declarations.declared[path]
            with closing(Address(redis_url, group)) as address, address.client() as client:
                if keys := list(client.scan_iter(f"{address.prefix}*", count=1000)):
                    client.unlink(*keys)

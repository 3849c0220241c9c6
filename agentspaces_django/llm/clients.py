"""Stock OpenAI clients on the fleet's transport."""

import os
from dataclasses import replace
from functools import lru_cache
from typing import Any

import openai

from ..conf import Provider, settings
from ..exceptions import InvalidInput, choices
from ..serving.catalog import address_of, providers, providers_of
from .served import BASE_URL
from .transport import Transport

FLEET = "fleet"  # In signals and traces, the provider of a call that the fleet serves.


def default_model() -> str:
    conf = settings()
    return (conf.model_client.enabled and conf.model_client.model) or conf.model


def _options(
    name: str | None, overrides: dict[str, Any], journaled: bool
) -> tuple[Transport, dict[str, Any]]:
    if "http_client" in overrides:
        raise InvalidInput("http_client= would replace the fleet's transport. Leave it out.")
    client = settings().model_client
    if client.enabled and not (name or overrides.get("base_url") or overrides.get("api_key")):
        name, provider = FLEET, Provider(base_url=BASE_URL, timeout=client.timeout)
    else:
        name = name or providers_of(settings().model)[0]
        if name not in providers():
            raise InvalidInput(f"There is no provider {name!r}. {choices(name, providers())}")
        provider = providers()[name]
    if overrides.get("base_url"):
        provider = replace(provider, base_url=overrides["base_url"], api_key=None)
    base_url, api_key = address_of(provider, overrides.get("api_key"))
    options = {
        "timeout": openai.Timeout(provider.timeout, connect=min(provider.timeout, 5)),
        "max_retries": provider.max_retries,
        **overrides,
        "base_url": base_url,
        "api_key": api_key or "none",
    }
    return Transport(name, retries=bool(options["max_retries"]), journaled=journaled), options


def blocking_client(
    provider: str | None, overrides: dict[str, Any], *, journaled: bool = True
) -> openai.OpenAI:
    transport, options = _options(provider, overrides, journaled)
    return openai.OpenAI(http_client=openai.DefaultHttpx2Client(transport=transport), **options)


def async_client(
    provider: str | None, overrides: dict[str, Any], *, journaled: bool = True
) -> openai.AsyncOpenAI:
    transport, options = _options(provider, overrides, journaled)
    return openai.AsyncOpenAI(http_client=openai.DefaultAsyncHttpx2Client(transport=transport), **options)


@lru_cache(maxsize=32)
def _shared(blocking: bool, name: str | None, *configuration: object) -> Any:
    # The chat loop journals whole turns itself.
    return (blocking_client if blocking else async_client)(name, {}, journaled=False)


def shared_client(blocking: bool, model: str) -> Any:
    """The client that `fleet.chat` uses. Users never get it, so no one can close it."""
    if settings().model_client.enabled:
        return _shared(blocking, None, settings().model_client)
    name = providers_of(model)[0]
    environment = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    return _shared(blocking, name, providers()[name], environment)

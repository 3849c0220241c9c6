"""Stock OpenAI clients on the fleet's transport."""

import os
from dataclasses import replace
from functools import lru_cache
from typing import Any

import openai

from ..conf import Provider, settings
from ..exceptions import InvalidInput, Misconfigured, choices
from .transport import Transport


def _providers() -> dict[str, Provider]:
    return settings().providers or {"default": Provider()}


def provider_of(model: str) -> str:
    """The provider that lists `model`, or else the default one."""
    providers = _providers()
    default = "default" if "default" in providers else next(iter(providers))
    return next((name for name, provider in providers.items() if model in provider.models), default)


def _options(
    name: str | None, overrides: dict[str, Any], journaled: bool
) -> tuple[Transport, dict[str, Any]]:
    if "http_client" in overrides:
        raise InvalidInput("http_client= would replace the fleet's transport. Leave it out.")
    name = name or provider_of(settings().model)
    if name not in _providers():
        raise InvalidInput(f"There is no provider {name!r}. {choices(name, _providers())}")
    provider = _providers()[name]
    # A key is for the URL that it was given with, and is never sent to another.
    if overrides.get("base_url"):
        provider = replace(provider, base_url=overrides["base_url"], api_key=None)
    base_url = provider.base_url or os.environ.get("OPENAI_BASE_URL") or None
    api_key = provider.api_key or (None if provider.base_url else os.environ.get("OPENAI_API_KEY"))
    api_key = overrides.get("api_key") or api_key
    if not api_key and not base_url:
        raise Misconfigured(
            "No model provider is set up. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server, "
            "or add one to AGENTSPACES['PROVIDERS']."
        )
    options = {
        "timeout": openai.Timeout(provider.timeout, connect=min(provider.timeout, 5)),
        "max_retries": provider.max_retries,
        **overrides,
        "base_url": base_url or "https://api.openai.com/v1",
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
def _shared(blocking: bool, name: str, *configuration: object) -> Any:
    # The chat loop journals whole turns itself.
    return (blocking_client if blocking else async_client)(name, {}, journaled=False)


def shared_client(blocking: bool, model: str) -> Any:
    """The client that `fleet.chat` uses. Users never get it, so no one can close it."""
    name = provider_of(model)
    environment = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    return _shared(blocking, name, _providers()[name], environment)

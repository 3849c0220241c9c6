"""Stock OpenAI clients on the fleet's transport."""

import os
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


def _options(name: str | None) -> tuple[str, dict[str, Any]]:
    name = name or provider_of(settings().model)
    if name not in _providers():
        raise InvalidInput(f"There is no provider {name!r}. {choices(name, _providers())}")
    provider = _providers()[name]
    # The environment's key is for the environment's URL, and is never sent to another.
    base_url = provider.base_url or os.environ.get("OPENAI_BASE_URL") or None
    api_key = provider.api_key or (None if provider.base_url else os.environ.get("OPENAI_API_KEY"))
    if not api_key and not base_url:
        raise Misconfigured(
            "No model provider is set up. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server, "
            "or add one to AGENTSPACES['PROVIDERS']."
        )
    return name, {
        "base_url": base_url or "https://api.openai.com/v1",
        "api_key": api_key or "none",
        "timeout": openai.Timeout(provider.timeout, connect=min(provider.timeout, 5)),
        "max_retries": provider.max_retries,
    }


def blocking_client(provider: str | None = None, **overrides: Any) -> openai.OpenAI:
    name, options = _options(provider)
    http_client = openai.DefaultHttpx2Client(transport=Transport(name))
    return openai.OpenAI(http_client=http_client, **options | overrides)


def async_client(provider: str | None = None, **overrides: Any) -> openai.AsyncOpenAI:
    name, options = _options(provider)
    http_client = openai.DefaultAsyncHttpx2Client(transport=Transport(name))
    return openai.AsyncOpenAI(http_client=http_client, **options | overrides)


@lru_cache(maxsize=32)
def _shared(blocking: bool, name: str, *configuration: object) -> Any:
    return blocking_client(name) if blocking else async_client(name)


def shared_client(blocking: bool, model: str) -> Any:
    """The client that `fleet.chat` uses. Users never get it, so no one can close it."""
    name = provider_of(model)
    environment = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    return _shared(blocking, name, _providers()[name], environment)

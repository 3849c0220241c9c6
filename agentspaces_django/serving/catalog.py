"""Which models a server offers, and where it gets them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Protocol

from ..conf import Provider, settings
from ..exceptions import Misconfigured

OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Upstream:
    provider: str  # Its name in usage records, and in PROVIDERS if it has limits there.
    base_url: str
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 600.0  # The longest that it may be silent.
    model: str | None = None  # What the provider calls the model, if that differs.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class ModelCatalog(Protocol):
    """Named by MODEL_SERVER.CATALOG."""

    def models(self) -> Sequence[str]:
        """Asked once, as a worker starts. A name may hold `*`."""

    def upstreams(self, model: str) -> Sequence[Upstream]:
        """In the order to try them. Asked for each request, on the event loop, so it must not block."""


def providers() -> dict[str, Provider]:
    return settings().providers or {"default": Provider()}


def providers_of(model: str) -> list[str]:
    """The providers that list `model`, or else the default one."""
    known = providers()
    listing = [name for name, provider in known.items() if matches(model, provider.models)]
    return listing or ["default" if "default" in known else next(iter(known))]


def matches(model: str, names: Sequence[str]) -> bool:
    return model in names or any("*" in name and fnmatchcase(model, name) for name in names)


def address_of(provider: Provider, api_key: str | None = None) -> tuple[str, str | None]:
    """The base URL and the key. A key is for the URL that it was given with, and is never sent to another."""
    base_url = provider.base_url or os.environ.get("OPENAI_BASE_URL")
    api_key = api_key or provider.api_key or (None if provider.base_url else os.environ.get("OPENAI_API_KEY"))
    if not api_key and not base_url:
        raise Misconfigured(
            "No model provider is set up. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server, "
            "or add one to AGENTSPACES['PROVIDERS']."
        )
    return base_url or OPENAI, api_key


class Configured:
    """MODEL_SERVER.MODELS, or else those that PROVIDERS list, or else MODEL."""

    def models(self) -> Sequence[str]:
        conf = settings()
        listed = [model for provider in providers().values() for model in provider.models]
        return conf.model_server.models or listed or [conf.model]

    def upstreams(self, model: str) -> Sequence[Upstream]:
        known = providers()
        return [Upstream(name, *address_of(known[name]), known[name].timeout) for name in providers_of(model)]

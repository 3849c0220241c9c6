"""The AGENTSPACES setting, checked and typed. docs/settings.md explains each key."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from typing import Any

from django.conf import settings as django_settings
from django.utils.module_loading import import_string

from ..exceptions import InvalidInput, Misconfigured, choices
from .assets import Assets, VectorStore
from .bridge import Bridge
from .coordination import Aggregates, Auctions, CapabilityTools, Votes
from .core import (
    Api,
    Journal,
    Limits,
    Memory,
    Oidc,
    Provider,
    Retention,
    TakeLease,
    Tools,
    Worker,
    providers_by_name,
)
from .discovery import DiscoveryTools, Embedder
from .mcp import Mcp
from .observing import Health, Tracing
from .readers import (
    class_with,
    from_environment,
    identifier,
    key,
    keys_by_agent,
    list_of,
    marked,
    read_section,
    redis_address,
    secret,
    secrets,
    section,
    text,
)
from .replication import Replication
from .serving import ModelClient, ModelServer
from .usage import Usage

__all__ = ["Oidc", "Provider", "Settings", "check_space", "extension", "reset", "settings"]


@dataclass(frozen=True)
class Settings:
    redis_url: str = from_environment("REDIS_URL", "redis://127.0.0.1:6379/0", redis_address)
    replication: Replication = section(Replication)
    group: str = key("default", identifier)
    spaces: tuple[str, ...] = key(("work",), list_of(identifier))
    peer: str = key("local", identifier)
    peer_key: str = field(default="", repr=False, metadata={"read": secret})
    content_key: tuple[str, ...] = field(default=(), repr=False, metadata={"read": secrets})
    agent_keys: dict[str, str] = field(default_factory=dict, repr=False, metadata={"read": keys_by_agent})
    authorizer: str = class_with("", "permits")
    agents: tuple[str, ...] | None = key(None, list_of(text))
    model: str = from_environment("OPENAI_MODEL", "gpt-4.1-mini", text)
    providers: dict[str, Provider] = field(default_factory=dict, metadata={"read": providers_by_name})
    task_access: str = class_with("agentspaces_django.web.access.OwnerOnly", "allows")
    oidc: Oidc = section(Oidc)
    api: Api = section(Api)
    tools: Tools = section(Tools)
    take_lease: TakeLease = section(TakeLease)
    journal: Journal = section(Journal)
    memory: Memory = section(Memory)
    worker: Worker = section(Worker)
    retention: Retention = section(Retention)
    limits: Limits = section(Limits)
    votes: Votes = section(Votes)
    aggregates: Aggregates = section(Aggregates)
    auctions: Auctions = section(Auctions)
    capability_tools: CapabilityTools = section(CapabilityTools)
    model_client: ModelClient = section(ModelClient)
    model_server: ModelServer = section(ModelServer)
    usage: Usage = section(Usage)
    embedder: Embedder = section(Embedder)
    discovery_tools: DiscoveryTools = section(DiscoveryTools)
    assets: Assets = section(Assets)
    vector_store: VectorStore = section(VectorStore)
    mcp: Mcp = section(Mcp)
    bridge: Bridge = section(Bridge)
    tracing: Tracing = section(Tracing)
    health: Health = section(Health)

    @cached_property
    def all_spaces(self) -> tuple[str, ...]:
        """SPACES, and then those of the built-in features."""
        own = [[value] if isinstance(value, str) else value for _, value in marked(self, "space")]
        return tuple(dict.fromkeys(filter(None, chain(self.spaces, *own))))


@cache
def settings() -> Settings:
    try:
        found: Settings = read_section(Settings, getattr(django_settings, "AGENTSPACES", {}), "AGENTSPACES")
    except InvalidInput as error:
        raise Misconfigured(str(error)) from None
    return found


@cache
def extension(path: str) -> Any:
    """The one instance of the class that a setting names."""
    try:
        return import_string(path)()
    except (ImportError, TypeError) as error:
        raise Misconfigured(
            f"AGENTSPACES names {path!r}, which must be a class that needs no arguments: {error}"
        ) from error


def check_space(name: str) -> str:
    declared = settings().spaces
    if name not in settings().all_spaces:
        raise InvalidInput(
            f"There is no space {name!r}. {choices(name, declared)} To add it, put this in your settings:\n"
            f'    AGENTSPACES = {{"SPACES": {[*declared, name]!r}}}'
        )
    return name


def reset() -> None:
    settings.cache_clear()
    extension.cache_clear()

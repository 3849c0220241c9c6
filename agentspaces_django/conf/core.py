"""The sections for tasks, tools, memory and access."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..durations import seconds
from ..exceptions import InvalidInput
from .readers import class_with, flag, key, list_of, matching, read_section, text, url, whole


@dataclass(frozen=True)
class Provider:
    base_url: str | None = key(None, url)
    api_key: str | None = field(default=None, repr=False, metadata={"read": matching("text", r"\S*")})
    models: tuple[str, ...] = key((), list_of(text))
    timeout: float = key(600.0, seconds)
    max_retries: int = key(2, whole(0))
    rpm: int | None = key(None, whole(1))
    tpm: int | None = key(None, whole(1))
    stream_usage: bool = key(True, flag)


def providers_by_name(given: object, name: str) -> dict[str, Provider]:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{name} must be a dict of providers by name.")
    return {each: read_section(Provider, value, f"{name}[{each!r}]") for each, value in given.items()}


@dataclass(frozen=True)
class Oidc:
    issuer: str = key("", url)
    audience: str = key("", text)
    jwks_url: str = key("", url)
    peer_claim: str = key("sub", text)
    token_file: str = key("", text)
    token_url: str = key("", url)
    client_id: str = key("", text)
    scope: str = key("", text)
    client_secret: str = field(default="", repr=False, metadata={"read": text})


@dataclass(frozen=True)
class Api:
    rate: str = key(
        "600/min", matching("a rate such as '600/min'", r"[1-9]\d*/(s|sec|second|m|min|minute|h|hour|d|day)")
    )
    max_body: int = key(2_621_440, whole(1))
    max_wait: float = key(60.0, seconds)


@dataclass(frozen=True)
class Tools:
    enabled: bool = key(True, flag)
    prefix: str = key("fleet_", matching("up to 32 ASCII letters, digits, '_' and '-'", r"(?a)[\w-]{0,32}"))
    timeout: float = key(30.0, seconds)
    require_attested: bool = key(False, flag)
    on_timeout: str = key("result", matching("'result' or 'raise'", "result|raise"))
    function_timeout: float = key(600.0, seconds)
    max_result_chars: int = key(100_000, whole(100))
    refresh_interval: float = key(5.0, seconds)
    cache_ttl: float = key(1.0, lambda value, name: seconds(value, name, allow_zero=True))
    filter: str = class_with("agentspaces_django.tools.selection.EveryAgent", "allows")
    naming: str = class_with("agentspaces_django.tools.selection.PrefixedNames", "names")


@dataclass(frozen=True)
class TakeLease:
    enabled: bool = key(True, flag)
    stream_renew_interval: float = key(30.0, seconds)


@dataclass(frozen=True)
class Journal:
    enabled: bool = key(True, flag)


@dataclass(frozen=True)
class Memory:
    enabled: bool = key(False, flag)
    ttl: float = key(24 * 3600.0, seconds)
    conversation_id: str = key("take", matching("'take', 'agent' or 'explicit'", "take|agent|explicit"))
    resolver: str = class_with("agentspaces_django.memory.resolvers.Configured", "resolve")
    max_messages: int = key(20, whole(2))
    max_chars: int = key(100_000, whole(1000))
    max_tool_chars: int = key(10_000, whole(100))
    max_turns: int = key(1000, whole(1))


@dataclass(frozen=True)
class Worker:
    concurrency: int = key(32, whole(1))
    max_waiting: int = key(256, whole(1))
    drain_timeout: float = key(20.0, lambda value, name: seconds(value, name, allow_zero=True))


@dataclass(frozen=True)
class Retention:
    results: float = key(24 * 3600.0, seconds)
    dead_letters: float = key(14 * 24 * 3600.0, seconds)
    tokens: float = key(300.0, seconds)
    lanes: float = key(7 * 24 * 3600.0, seconds)
    votes: float = key(30 * 24 * 3600.0, seconds)


@dataclass(frozen=True)
class Limits:
    depth: int = key(8, whole(1))
    hops: int = key(100, whole(1))
    chat_turns: int = key(50, whole(1))
    tree_calls: int = key(200, whole(1))

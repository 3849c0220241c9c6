"""The AGENTSPACES setting, checked and typed. docs/settings.md explains each key."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

from django.conf import settings as django_settings
from django.utils.module_loading import import_string

from .durations import seconds
from .exceptions import InvalidInput, Misconfigured, choices

T = TypeVar("T")
Reader = Callable[[Any, str], Any]


def _expect(description: str, test: Callable[[Any], object]) -> Reader:
    def read(value: Any, name: str) -> Any:
        if not test(value):
            raise InvalidInput(f"{name} must be {description}.")
        return value

    return read


def _matching(description: str, pattern: str) -> Reader:
    return _expect(description, lambda value: isinstance(value, str) and re.fullmatch(pattern, value))


def _whole(least: int) -> Reader:
    return _expect(f"a whole number, {least} or more", lambda value: type(value) is int and value >= least)


_flag = _expect("True or False", lambda value: isinstance(value, bool))
_text = _matching("text", r"(?s).+")
_name = _matching("a name of up to 100 letters, digits, '_', '-' and '.'", r"\w[\w.\-]{0,99}")
_url = _matching("an http:// or https:// URL", r"https?://\S+")
_dotted = _matching("a dotted path, such as 'myapp.fleet.Rule'", r"\w+(\.\w+)+")


def _is_redis_url(value: object) -> bool:
    with suppress(ValueError):
        if isinstance(value, str) and re.fullmatch(r"(redis|rediss|unix)://\S*", value):
            parts = urlsplit(value)
            # The client would take any other path for database 0.
            return parts.port != 0 and (parts.scheme == "unix" or bool(re.fullmatch(r"/?\d*/?", parts.path)))
    return False


_redis_url = _expect(
    "a URL such as redis://host:6379/0, rediss://... or unix://..., with its password percent-encoded",
    _is_redis_url,
)


def _list_of(read: Reader) -> Reader:
    is_list = _expect("a list", lambda value: isinstance(value, list | tuple | set | frozenset))

    def read_all(values: Any, name: str) -> tuple[Any, ...]:
        found = [read(value, f"Each of {name}") for value in is_list(values, name)]
        # A set's order differs between processes, which must agree on the first space.
        return tuple(found if isinstance(values, list | tuple) else sorted(found))

    return read_all


_secret = _expect(
    "a random text of at least 32 characters, such as `manage.py fleet keygen` prints",
    lambda value: isinstance(value, str) and len(value.strip()) >= 32,
)


def _secrets(value: Any, name: str) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(_secret(each, name) for each in values)


def _agent_keys(value: Any, name: str) -> dict[str, str]:
    given = _expect("a dict of keys by agent name", lambda value: isinstance(value, Mapping))(value, name)
    return {agent: _secret(key, f"{name}[{agent!r}]") for agent, key in given.items()}


def _key(default: T, read: Reader) -> T:
    return field(default=default, metadata={"read": read})


def _from_environment(variable: str, default: str, read: Reader) -> str:
    def value() -> str:
        return str(read(os.environ.get(variable) or default, f"The variable {variable}"))

    return field(default_factory=value, metadata={"read": read})


def _section(cls: type[T]) -> T:
    return field(default_factory=cls, metadata={"read": lambda value, name: _read(cls, value, name)})


def _read(cls: Any, given: object, name: str) -> Any:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{name} must be a dict.")
    readers = {each.name.upper(): each.metadata["read"] for each in fields(cls)}
    values, problems = {}, []
    for key, value in given.items():
        if key not in readers:
            problems.append(f"{name} has no key {key!r}. {choices(str(key).upper(), readers)}")
        elif value is not None:  # As from an unset environment variable: the default applies.
            try:
                values[key.lower()] = readers[key](value, f"{name}[{key!r}]")
            except InvalidInput as error:
                problems.append(str(error))
    if problems:
        raise InvalidInput("\n".join(problems))
    return cls(**values)


@dataclass(frozen=True)
class Provider:
    base_url: str | None = _key(None, _url)
    api_key: str | None = field(default=None, repr=False, metadata={"read": _matching("text", r"\S*")})
    models: tuple[str, ...] = _key((), _list_of(_text))
    timeout: float = _key(600.0, seconds)
    max_retries: int = _key(2, _whole(0))


def _providers(given: object, name: str) -> dict[str, Provider]:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{name} must be a dict of providers by name.")
    return {key: _read(Provider, value, f"{name}[{key!r}]") for key, value in given.items()}


@dataclass(frozen=True)
class Oidc:
    issuer: str = _key("", _url)
    audience: str = _key("", _text)
    jwks_url: str = _key("", _url)
    peer_claim: str = _key("sub", _text)
    token_file: str = _key("", _text)
    token_url: str = _key("", _url)
    client_id: str = _key("", _text)
    scope: str = _key("", _text)
    client_secret: str = field(default="", repr=False, metadata={"read": _text})


@dataclass(frozen=True)
class Api:
    rate: str = _key(
        "600/min", _matching("a rate such as '600/min'", r"[1-9]\d*/(s|sec|second|m|min|minute|h|hour|d|day)")
    )
    max_body: int = _key(2_621_440, _whole(1))
    max_wait: float = _key(60.0, seconds)


@dataclass(frozen=True)
class Tools:
    enabled: bool = _key(True, _flag)
    prefix: str = _key("fleet_", _matching("up to 32 ASCII letters, digits, '_' and '-'", r"(?a)[\w-]{0,32}"))
    timeout: float = _key(30.0, seconds)
    require_attested: bool = _key(False, _flag)
    on_timeout: str = _key("result", _matching("'result' or 'raise'", "result|raise"))
    function_timeout: float = _key(600.0, seconds)
    max_result_chars: int = _key(100_000, _whole(100))
    refresh_interval: float = _key(5.0, seconds)
    cache_ttl: float = _key(1.0, lambda value, name: seconds(value, name, allow_zero=True))
    filter: str = _key("agentspaces_django.tools.selection.EveryAgent", _dotted)
    naming: str = _key("agentspaces_django.tools.selection.PrefixedNames", _dotted)


@dataclass(frozen=True)
class TakeLease:
    enabled: bool = _key(True, _flag)
    stream_renew_interval: float = _key(30.0, seconds)


@dataclass(frozen=True)
class Journal:
    enabled: bool = _key(True, _flag)


@dataclass(frozen=True)
class Memory:
    enabled: bool = _key(False, _flag)
    ttl: float = _key(24 * 3600.0, seconds)
    conversation_id: str = _key("take", _matching("'take', 'agent' or 'explicit'", "take|agent|explicit"))
    resolver: str = _key("agentspaces_django.memory.resolvers.Configured", _dotted)
    max_messages: int = _key(20, _whole(2))
    max_chars: int = _key(100_000, _whole(1000))
    max_tool_chars: int = _key(10_000, _whole(100))
    max_turns: int = _key(1000, _whole(1))


@dataclass(frozen=True)
class Worker:
    concurrency: int = _key(32, _whole(1))
    max_waiting: int = _key(256, _whole(1))
    drain_timeout: float = _key(20.0, lambda value, name: seconds(value, name, allow_zero=True))


@dataclass(frozen=True)
class Retention:
    results: float = _key(24 * 3600.0, seconds)
    dead_letters: float = _key(14 * 24 * 3600.0, seconds)
    tokens: float = _key(300.0, seconds)
    lanes: float = _key(7 * 24 * 3600.0, seconds)


@dataclass(frozen=True)
class Limits:
    depth: int = _key(8, _whole(1))
    hops: int = _key(100, _whole(1))
    chat_turns: int = _key(50, _whole(1))
    tree_calls: int = _key(200, _whole(1))


@dataclass(frozen=True)
class Settings:
    redis_url: str = _from_environment("REDIS_URL", "redis://127.0.0.1:6379/0", _redis_url)
    group: str = _key("default", _name)
    spaces: tuple[str, ...] = _key(("work",), _list_of(_name))
    peer: str = _key("local", _name)
    peer_key: str = field(default="", repr=False, metadata={"read": _secret})
    content_key: tuple[str, ...] = field(default=(), repr=False, metadata={"read": _secrets})
    agent_keys: dict[str, str] = field(default_factory=dict, repr=False, metadata={"read": _agent_keys})
    authorizer: str = _key("", _dotted)
    agents: tuple[str, ...] | None = _key(None, _list_of(_text))
    model: str = _from_environment("OPENAI_MODEL", "gpt-4.1-mini", _text)
    providers: dict[str, Provider] = field(default_factory=dict, metadata={"read": _providers})
    task_access: str = _key("agentspaces_django.web.access.OwnerOnly", _dotted)
    oidc: Oidc = _section(Oidc)
    api: Api = _section(Api)
    tools: Tools = _section(Tools)
    take_lease: TakeLease = _section(TakeLease)
    journal: Journal = _section(Journal)
    memory: Memory = _section(Memory)
    worker: Worker = _section(Worker)
    retention: Retention = _section(Retention)
    limits: Limits = _section(Limits)


@cache
def settings() -> Settings:
    try:
        found: Settings = _read(Settings, getattr(django_settings, "AGENTSPACES", {}), "AGENTSPACES")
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
    if name not in declared:
        raise InvalidInput(
            f"There is no space {name!r}. {choices(name, declared)} To add it, put this in your settings:\n"
            f'    AGENTSPACES = {{"SPACES": {[*declared, name]!r}}}'
        )
    return name


def reset() -> None:
    settings.cache_clear()
    extension.cache_clear()

"""How the keys of a section are declared, and their values checked."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field, field, fields, is_dataclass
from typing import Any, TypeVar

from .. import redis_url
from ..exceptions import InvalidInput, choices

T = TypeVar("T")
Reader = Callable[[Any, str], Any]


def expect(description: str, test: Callable[[Any], object]) -> Reader:
    def read(value: Any, name: str) -> Any:
        if not test(value):
            raise InvalidInput(f"{name} must be {description}.")
        return value

    return read


def matching(description: str, pattern: str) -> Reader:
    return expect(description, lambda value: isinstance(value, str) and re.fullmatch(pattern, value))


def whole(least: int) -> Reader:
    return expect(f"a whole number, {least} or more", lambda value: type(value) is int and value >= least)


flag = expect("True or False", lambda value: isinstance(value, bool))
text = matching("text", r"(?s).+")
identifier = matching("a name of up to 100 letters, digits, '_', '-' and '.'", r"\w[\w.\-]{0,99}")
url = matching("an http:// or https:// URL", r"https?://\S+")
dotted = matching("a dotted path, such as 'myapp.fleet.Rule'", r"\w+(\.\w+)+")


def redis_address(value: Any, name: str) -> Any:
    try:
        redis_url.parse(value)
    except ValueError as error:
        raise InvalidInput(f"{name} must be {error}.") from None
    return value


def list_of(read: Reader) -> Reader:
    is_list = expect("a list", lambda value: isinstance(value, list | tuple | set | frozenset))

    def read_all(values: Any, name: str) -> tuple[Any, ...]:
        found = [read(value, f"Each of {name}") for value in is_list(values, name)]
        # A set's order differs between processes, which must agree on the first space.
        return tuple(found if isinstance(values, list | tuple) else sorted(found))

    return read_all


secret = expect(
    "a random text of at least 32 characters, such as `manage.py fleet keygen` prints",
    lambda value: isinstance(value, str) and len(value.strip()) >= 32,
)


def secrets(value: Any, name: str) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(secret(each, name) for each in values)


def keys_by_agent(value: Any, name: str) -> dict[str, str]:
    given = expect("a dict of keys by agent name", lambda value: isinstance(value, Mapping))(value, name)
    return {agent: secret(each, f"{name}[{agent!r}]") for agent, each in given.items()}


def key(default: T, read: Reader) -> T:
    return field(default=default, metadata={"read": read})


def class_with(default: str, *methods: str) -> str:
    """An extension point: the dotted path of a class that has these methods."""
    return field(default=default, metadata={"read": dotted, "methods": methods})


def own_space(default: str) -> str:
    """A built-in feature's space, which needs no place in SPACES."""
    return field(default=default, metadata={"read": identifier, "space": True})


def own_spaces(*default: str) -> tuple[str, ...]:
    def read(value: Any, name: str) -> Any:
        return list_of(identifier)(expect("a list of one or more names", bool)(value, name), name)

    return field(default=default, metadata={"read": read, "space": True})


def marked(values: Any, mark: str) -> Iterator[tuple["Field[Any]", Any]]:
    """The keys of a section, and of those inside it, that have this metadata; each with its value."""
    for each in fields(values):
        value = getattr(values, each.name)
        if mark in each.metadata:
            yield each, value
        elif is_dataclass(value):
            yield from marked(value, mark)


def from_environment(variable: str, default: str, read: Reader) -> str:
    def value() -> str:
        return str(read(os.environ.get(variable) or default, f"The variable {variable}"))

    return field(default_factory=value, metadata={"read": read})


def section(cls: type[T]) -> T:
    return field(default_factory=cls, metadata={"read": lambda value, name: read_section(cls, value, name)})


def read_section(cls: Any, given: object, name: str) -> Any:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{name} must be a dict.")
    readers = {each.name.upper(): each.metadata["read"] for each in fields(cls)}
    values, problems = {}, []
    for said, value in given.items():
        if said not in readers:
            problems.append(f"{name} has no key {said!r}. {choices(str(said).upper(), readers)}")
        elif value is not None:  # As from an unset environment variable: the default applies.
            try:
                values[said.lower()] = readers[said](value, f"{name}[{said!r}]")
            except InvalidInput as error:
                problems.append(str(error))
    if problems:
        raise InvalidInput("\n".join(problems))
    return cls(**values)

"""What a handler may return, and the entries that it becomes."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Generic, NamedTuple, TypeVar

from ..conf import settings
from ..exceptions import InvalidInput
from ..space.entries import encode_value, entry_type, is_entry_class
from ..space.envelope import Header
from ..space.filters import Tags, entry_tags
from ..space.lanes import Claim, Lane
from ..space.store import Draft
from ..space.takes import MAX_OUTPUTS

T = TypeVar("T")

PLAIN_VALUE = "<value>"


@dataclass(frozen=True, init=False)
class Tagged(Generic[T]):
    """An entry with tags: `Tagged(finding, severity="high")`, or `Tagged(finding, {"severity": "high"})`."""

    entry: T
    tags: dict[str, str]

    def __init__(self, entry: T, /, tags: Tags = None, **named: object) -> None:
        object.__setattr__(self, "entry", entry)
        object.__setattr__(self, "tags", entry_tags(tags) | entry_tags(named))


class Entries:
    """Several entries, written in one step. The caller gets them as a list."""

    def __init__(self, *entries: object) -> None:
        self.entries = entries

    def __iter__(self) -> Iterator[Any]:
        return iter(self.entries)


class Encoded(NamedTuple):
    type: str
    payload: bytes
    tags: dict[str, str]
    path: str | None = None


def encode_entry(entry: object) -> Encoded:
    """An entry, which may be `Tagged`, as JSON."""
    tags: dict[str, str] = {}
    if isinstance(entry, Tagged):
        entry, tags = entry.entry, entry.tags
    if isinstance(entry, type):
        raise InvalidInput(f"{entry.__name__} is a class. An entry is an instance: {entry.__name__}(...).")
    cls: type = type(entry)
    described = entry_type(cls)
    return Encoded(described.name, described.encode(entry), tags, described.path)


def outputs(
    returned: object, claim: Claim, taken: Header, lane: Lane, result_space: str | None, *, own_output: bool
) -> list[Draft]:
    """The entries that complete a take. One with no space is only the caller's answer."""
    several = isinstance(returned, Entries) and bool(returned.entries)
    if isinstance(returned, Entries):
        if len(returned.entries) > MAX_OUTPUTS:
            raise InvalidInput(
                f"A commit of {len(returned.entries):,} entries is over the limit of {MAX_OUTPUTS:,}. "
                f"Send them with fleet.submit_many instead."
            )
        encoded = [encode_entry(each) for each in returned] or [Encoded(PLAIN_VALUE, b"[]", {})]
    elif isinstance(returned, Tagged) or is_entry_class(type(returned)):
        encoded = [encode_entry(returned)]
    else:
        encoded = [Encoded(PLAIN_VALUE, encode_value(returned, "The result"), {})]

    drafts = []
    for index, (type_name, payload, tags, path) in enumerate(encoded):
        space = (result_space or "") if type_name != PLAIN_VALUE else ""
        if space and taken.hops >= settings().limits.hops:
            raise InvalidInput(
                f"This chain has reached its limit of {taken.hops} hops, so {type_name} was not written. "
                f"Do handlers feed each other in a circle? If not, raise AGENTSPACES['LIMITS']['HOPS']."
            )
        echoes = not own_output and type_name == lane.type and space == lane.space
        header = Header(
            id=blake2b(f"{claim.token}{claim.id}{index}".encode(), digest_size=16).hexdigest(),
            space=space,
            type=type_name,
            tags=tags,
            owner=taken.owner,
            parent=taken.id,
            root=taken.root or taken.id,
            depth=taken.depth,
            hops=taken.hops + 1,
            answers=taken.id,
            part=(index, len(encoded)) if several else None,
            echo=lane.name if echoes else None,
            path=path,
            agent=lane.agent.partition("/")[2],
        )
        drafts.append(Draft(header, payload))
    return drafts

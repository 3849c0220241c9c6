"""What a handler may return, and the entries that it becomes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from .. import spans
from ..conf import settings
from ..exceptions import InvalidInput
from ..space.drafts import Draft
from ..space.entries import encode_value, entry_type, is_entry_class
from ..space.envelope import Header
from ..space.filters import Tags, entry_tags
from ..space.lanes import Claim, Lane
from ..space.takes import MAX_OUTPUTS

if TYPE_CHECKING:
    from ..space.keyring import Keyring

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


class Act(ABC):
    """A return value that is no plain entry, such as a Motion. It is committed with the completion."""

    @abstractmethod
    def answer(self) -> object:
        """The entry that its task's caller gets. Raises InvalidInput if the act is mistaken."""

    @abstractmethod
    def drafts(self, keyring: Keyring, header: Header) -> list[Draft]:
        """What it writes. `header` has an unused id, and says who acts and for whom."""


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
    if isinstance(entry, Act):
        raise InvalidInput(
            f"A {cls.__name__} is for a handler to return, untagged. "
            f"Elsewhere, use fleet.votes or fleet.aggregates."
        )
    described = entry_type(cls)
    return Encoded(described.name, described.encode(entry), tags, described.path)


def outputs(
    returned: object,
    claim: Claim,
    taken: Header,
    lane: Lane,
    result_space: str | None,
    keyring: Keyring,
    *,
    own_output: bool,
) -> list[Draft]:
    """The entries that complete a take. One with no space is only the caller's answer."""
    several = isinstance(returned, Entries) and bool(returned.entries)
    values = returned.entries if isinstance(returned, Entries) and several else (returned,)
    if len(values) > MAX_OUTPUTS:
        raise InvalidInput(
            f"A commit of {len(values):,} entries is over the limit of {MAX_OUTPUTS:,}. "
            f"Send them with fleet.submit_many instead."
        )
    drafts, acts = [], []
    for index, value in enumerate(values):
        act = value if isinstance(value, Act) else None
        if several or isinstance(value, Tagged) or is_entry_class(type(value)):
            space = result_space or ""
            type_name, payload, tags, path = encode_entry(act.answer() if act else value)
        else:
            space, type_name, tags, path = "", PLAIN_VALUE, {}, None
            payload = b"[]" if isinstance(value, Entries) else encode_value(value, "The result")
        if (space or act) and taken.hops >= settings().limits.hops:
            raise InvalidInput(
                f"This chain has reached its limit of {taken.hops} hops, so {type_name} was not written. "
                f"Do handlers feed each other in a circle? If not, raise AGENTSPACES['LIMITS']['HOPS']."
            )
        echoes = not own_output and lane.hears(space, type_name)
        header = Header(
            id=blake2b(f"{claim.token}{claim.id}{index}".encode(), digest_size=16).hexdigest(),
            space="" if act else space,
            type=type_name,
            tags=tags,
            owner=taken.owner,
            parent=taken.id,
            root=taken.root or taken.id,
            depth=taken.depth,
            hops=taken.hops + 1,
            answers=taken.id,
            part=(index, len(values)) if several else None,
            echo=lane.name if echoes else None,
            path=path,
            agent=lane.agent.partition("/")[2],
            trace=spans.tracer.context(type_name) or taken.trace,
        )
        drafts.append(Draft(header, payload))
        if act:
            own = header._replace(id=keyring.digest(header.id.encode()), answers=None, part=None, parent=None)
            acts += act.drafts(keyring, own._replace(echo=None))
    for each in acts:
        each.header = each.header._replace(terms={**(each.header.terms or {}), "aside": True})
    return drafts + acts

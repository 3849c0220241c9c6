"""What a join is made of, as its declaration and its method's hints say."""

import inspect
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any

from ..agents.declarations import Declaration
from ..agents.handlers import Site, positive
from ..conf import check_space
from ..exceptions import InvalidInput, choices
from ..space.entries import EntryType, entry_type, is_entry_class
from ..space.filters import Field, Filter, Tags, Where
from ..space.lanes import Lane
from .gatherings import MOST_PARTS
from .keys import Key, KeyFields

# A join's method may also have these parameters, after its parts.
EXTRAS = ("key", "missing")


@dataclass(frozen=True)
class Part:
    """One type of entry in a join. With `at_least` or `counted_by`, the method is given a list of them."""

    type: type
    optional: bool = False
    at_least: int | None = None
    counted_by: str | None = None  # The field that says how many: its own, or another part's as `Type.field`.
    key: KeyFields | None = None  # Where it differs from the join's.
    space: str | None = None
    tags: Tags = None
    where: Where = None


Parts = Sequence[Part | type] | Mapping[str, Part | type] | None


@dataclass(eq=False)
class Piece:
    """A part, checked."""

    name: str  # Of its parameter.
    type: EntryType
    lane: Lane  # Its space and filter.
    key: Key
    many: bool
    need: int  # -1 until an entry says.
    counts: dict[str, Field]  # The parts whose number this one's entries give.


def _shape(hint: Any) -> tuple[Any, bool, bool]:
    """A hint's entry class, whether it is a list of them, and whether it may be None."""
    union = typing.get_origin(hint) in (typing.Union, UnionType)
    options = [each for each in (typing.get_args(hint) if union else [hint]) if each is not NoneType]
    inner = options[0] if len(options) == 1 else None
    many = typing.get_origin(inner) in (list, Sequence)
    return next(iter(typing.get_args(inner)), None) if many else inner, many, union


def _declared(site: Site, said: Parts) -> dict[str, Part | type | None]:
    """By parameter. None leaves it to the hint."""
    names = [
        each.name for each in site.parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    found: dict[str, Part | type | None] = {
        name: None for name in names if name not in EXTRAS or is_entry_class(_shape(site.hints.get(name))[0])
    }
    if isinstance(said, Mapping):
        for name in said.keys() - found.keys():
            raise InvalidInput(f"parts= names {name!r}, which is not a parameter. {choices(name, found)}")
        return found | dict(said)
    if said is not None and not (isinstance(said, list | tuple) and len(said) == len(found)):
        raise InvalidInput(
            f"parts= must list one Part for each of the parameters {list(found)}, in their order."
        )
    return found if said is None else dict(zip(found, said, strict=True))


def _piece(
    site: Site, join: Declaration, key: KeyFields, space: str, name: str, said: Any
) -> tuple[Piece, Part]:
    cls, many, nullable = _shape(site.hints.get(name))
    if said is None and not is_entry_class(cls):
        raise InvalidInput(f"Give {name!r} a type hint: an entry class, a list of one, or one `| None`.")
    part = said if isinstance(said, Part) else Part(said or cls, optional=nullable and said is None)
    described = entry_type(part.type) if isinstance(part.type, type) else entry_type(type(part.type))
    counted = part.at_least is not None or part.counted_by is not None
    if is_entry_class(cls) and (cls is not part.type or (counted and not many)):
        expected = f"list[{described.name}]" if counted else described.name
        raise InvalidInput(f"The part for {name!r} is a {expected}, but its type hint says otherwise.")
    if part.at_least is not None and (part.counted_by or positive(part.at_least, "at_least") > MOST_PARTS):
        raise InvalidInput(
            f"Part {name!r} takes counted_by, or an at_least of up to {MOST_PARTS:,}; not both."
        )
    tags = join.tags if part.tags is None else part.tags
    where = join.where if part.where is None else part.where
    lane = Lane(check_space(part.space or space), described.name, Filter(described.schema, tags, where))
    need = 0 if part.optional else -1 if part.counted_by else part.at_least or 1
    return Piece(name, described, lane, Key(part.key or key, described), many or counted, need, {}), part


def _link_count(piece: Piece, counted_by: object, pieces: list[Piece]) -> None:
    whose, _, field = str(counted_by).partition(".")
    named = [each for each in pieces if field and whose in (each.name, each.type.name)]
    problems = []
    for source in named or [piece, *pieces]:
        try:
            found = Field(field if named else str(counted_by), source.type.schema)
        except ValueError as error:
            problems.append(str(error))
            continue
        if {each.get("type") for each in found.schemas} - {"null"} != {"integer"}:
            raise InvalidInput(f"counted_by={counted_by!r} must name a field that holds a whole number.")
        source.counts[piece.name] = found
        return
    raise InvalidInput(f"counted_by={counted_by!r} names no field of any part: {problems[0]}")


def pieces_of(site: Site, join: Declaration, key: KeyFields, space: str, parts: Parts) -> list[Piece]:
    if any(each.kind is inspect.Parameter.POSITIONAL_ONLY for each in site.parameters):
        raise InvalidInput("A join's parts are passed by name, so it can have no positional-only parameter.")
    made = [_piece(site, join, key, space, name, said) for name, said in _declared(site, parts).items()]
    pieces = [piece for piece, _ in made]
    for piece, part in made:
        if part.counted_by is not None and not part.optional:
            _link_count(piece, part.counted_by, pieces)
    if not any(each.need for each in pieces):
        raise InvalidInput("A join needs a part that is not optional, as in `def merge(self, a: A, b: B)`.")
    return pieces

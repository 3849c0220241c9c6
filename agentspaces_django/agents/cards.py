"""A card says what an agent does and takes, so that others can call it without importing its classes."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

from pydantic_core import from_json, to_json

from ..conf import settings
from ..exceptions import InvalidInput
from ..space.entries import encode_value
from ..space.filters import Filter, Schema
from ..space.lanes import Lane
from ..space.payloads import parse
from .registry import Agent, Handler


@dataclass(frozen=True, eq=False)
class Skill:
    """One handler, as its card shows it."""

    method: str
    description: str
    space: str
    type: str
    input_schema: Schema
    output_schemas: dict[str, Schema]
    tags: dict[str, str | None]
    where: list[str]

    @cached_property
    def filter(self) -> Filter:
        return Filter(self.input_schema, self.tags, self.where)

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        # An empty registry, so that a $ref on a card is never fetched.
        checker = Draft202012Validator.FORMAT_CHECKER
        return Draft202012Validator(self.input_schema, registry=Registry(), format_checker=checker)

    def encode(self, data: object) -> bytes:
        """JSON for plain data that fits the input schema."""
        from jsonschema.exceptions import best_match

        payload = encode_value(data, f"This {self.type}")
        if error := best_match(self._validator.iter_errors(parse(payload))):
            where = ".".join(map(str, error.absolute_path)) or "input"
            raise InvalidInput(f"This is not a valid {self.type}: {where}: {error.message[-300:]}")
        return payload


@dataclass(frozen=True, eq=False)
class Card:
    peer: str
    name: str
    description: str
    skills: tuple[Skill, ...]

    @property
    def agent(self) -> str:
        return f"{self.peer}/{self.name}"

    @cached_property
    def lanes(self) -> list[Lane]:
        return [Lane(each.space, each.type, each.filter, self.agent, each.method) for each in self.skills]


def _skill(handler: Handler) -> Skill:
    lane = handler.lane
    returns = {each.name: each.schema for each in handler.outputs}
    return Skill(
        lane.method,
        handler.description,
        lane.space,
        lane.type,
        handler.input.schema,
        returns,
        lane.filter.tags,
        lane.filter.where,
    )


def card_of(agent: Agent) -> Card:
    return Card(settings().peer, agent.name, agent.description, tuple(map(_skill, agent.handlers)))


def encode_deck(cards: list[Card]) -> bytes:
    """A deployment's cards as JSON. Whose they are comes from the signature."""
    return to_json(
        [{"name": c.name, "description": c.description, "skills": list(map(asdict, c.skills))} for c in cards]
    )


def decode_deck(peer: str, payload: bytes) -> list[Card]:
    names = [each.name for each in fields(Skill)]
    return [
        Card(peer, c["name"], c["description"], tuple(Skill(*(s[n] for n in names)) for s in c["skills"]))
        for c in from_json(payload)
    ]

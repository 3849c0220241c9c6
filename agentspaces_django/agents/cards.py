"""A card says what an agent does and takes, so that others can call it without importing its classes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from typing import Any

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from ..conf import settings
from ..exceptions import InvalidInput
from ..space.entries import encode_value
from ..space.filters import Filter, Schema
from ..space.keyring import key_from
from ..space.lanes import Lane
from ..space.names import check_name
from ..space.payloads import parse
from .handlers import Handler
from .registry import Agent

# The kinds of handler that a task can be sent to.
CALLABLE = ("take", "auction", "reduce")


@dataclass(frozen=True, eq=False)
class Skill:
    """One handler, as its card shows it."""

    method: str
    description: str
    space: str
    type: str
    input_schema: Schema
    output_schemas: dict[str, Schema]  # Of the entry types that its return hint names.
    tags: dict[str, str | None]
    where: list[str]
    kind: str = "take"
    detail: str = ""
    feeds: tuple[str, ...] = ()
    about: dict[str, Any] = field(default_factory=dict)
    result_schema: Schema = field(default_factory=dict)  # Of what its caller gets. Empty, it says nothing.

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

    def problems(self, data: object) -> list[Any]:
        """Where JSON data does not fit the input schema, as jsonschema's errors."""
        try:
            return list(self._validator.iter_errors(data))
        except Exception as error:  # It may be another peer's, and there is no one error for a bad one.
            raise InvalidInput(f"The schema of {self.type} on this agent's card is not valid.") from error

    def encode(self, data: object) -> bytes:
        """JSON for plain data that fits the input schema."""
        from jsonschema.exceptions import best_match

        payload = encode_value(data, f"This {self.type}")
        if error := best_match(self.problems(parse(payload))):
            where = ".".join(map(str, error.absolute_path)) or "input"
            raise InvalidInput(f"This is not a valid {self.type}: {where}: {error.message[-300:]}")
        return payload


@dataclass(frozen=True, eq=False)
class Card:
    peer: str
    name: str
    description: str
    skills: tuple[Skill, ...]
    key: str | None = None  # The agent's own public key, if that has signed the card.
    duties: tuple[Skill, ...] = ()  # The handlers that take no tasks by type, such as reactions and assets.
    built_in: bool = False

    @property
    def agent(self) -> str:
        return f"{self.peer}/{self.name}"

    @property
    def attested(self) -> bool:
        return self.key is not None

    @cached_property
    def lanes(self) -> list[Lane]:
        return [
            Lane(
                each.space,
                each.type,
                each.filter,
                self.agent,
                each.method,
                each.kind,
                each.detail,
                each.feeds,
            )
            for each in self.skills + self.duties
        ]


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
        lane.kind,
        lane.detail,
        lane.feeds,
        handler.about,
        handler.result_schema if lane.kind in CALLABLE else {},
    )


def _card(peer: str, name: str, description: str, every: Sequence[Skill], **rest: Any) -> Card:
    skills = tuple(each for each in every if each.kind in CALLABLE)
    duties = tuple(each for each in every if each.kind not in CALLABLE)
    return Card(peer, name, description, skills, duties=duties, **rest)


def card_of(agent: Agent) -> Card:
    every = list(map(_skill, agent.handlers))
    return _card(settings().peer, agent.name, agent.description, every, built_in=agent.built_in)


def _statement(group: str, peer: str, said: str) -> bytes:
    return f"agentspaces card 1\0{group}\0{peer}\0{said}".encode()


def encode_deck(cards: list[Card]) -> bytes:
    """A deployment's cards as JSON. Whose they are comes from the peer's signature on it.

    An agent that has a key signs its own card, and the peer's signature then certifies that key.
    """
    conf, deck = settings(), []
    for card in cards:
        skills = list(map(asdict, card.skills + card.duties))
        about = {"name": card.name, "description": card.description, "built_in": card.built_in}
        said = to_json(about | {"skills": skills}).decode()
        deck.append({"card": said})
        if card.name in conf.agent_keys:
            key = SigningKey(key_from(conf.agent_keys[card.name]))
            signature = key.sign(_statement(conf.group, card.peer, said)).signature
            deck[-1] |= {"key": bytes(key.verify_key).hex(), "signature": signature.hex()}
    return to_json(deck)


def _attesting_key(peer: str, item: dict[str, str]) -> str | None:
    with suppress(KeyError, ValueError, CryptoError):
        statement = _statement(settings().group, peer, item["card"])
        VerifyKey(bytes.fromhex(item["key"])).verify(statement, bytes.fromhex(item["signature"]))
        return item["key"]
    return None


@cache
def _skills() -> TypeAdapter[tuple[Skill, ...]]:
    return TypeAdapter(tuple[Skill, ...])


def _read_skills(said: object) -> tuple[Skill, ...]:
    """Checked here, so that a bad card costs its own deck, and not every reader of the directory."""
    skills = _skills().validate_python(said)
    for skill in skills:
        try:
            skill.filter  # noqa: B018
        except (AttributeError, RecursionError) as error:
            raise InvalidInput(f"The schema of {skill.type!r} is not valid.") from error
    return skills


def decode_deck(peer: str, payload: bytes) -> list[Card]:
    cards = []
    for item in from_json(payload):
        said = from_json(item["card"])
        skills = _read_skills(said["skills"])
        name = check_name(said["name"], "agent")
        key, built_in = _attesting_key(peer, item), bool(said.get("built_in"))
        cards.append(_card(peer, name, str(said["description"]), skills, key=key, built_in=built_in))
    return cards

"""The agents that callers may start, and how input reaches one of them."""

from functools import lru_cache
from typing import Any

from rest_framework.exceptions import NotFound, ValidationError

from ...agents.cards import Card, Skill, card_of
from ...agents.registry import Registry, registry
from ...agents.returns import Encoded
from ...conf import settings
from ...exceptions import InvalidInput
from ...group import connect, prepare
from ...models import Surface
from ...space.drafts import Draft
from ...space.faces import BLOCKING, block
from ...tasks import sending


@lru_cache(maxsize=1)
def _declared(agents: Registry, peer: str) -> list[Card]:
    return [card_of(each) for each in agents.agents.values()]


def skills_of(card: Card) -> list[Skill]:
    """Callers set no tags, so a handler that asks for some would never see their tasks."""
    return [skill for skill in card.skills if not skill.tags]


def offered(*, fresh: bool = False) -> dict[str, Card]:
    """The allowlisted agents by `peer/name`, whether or not they are running now."""
    store = block(connect(BLOCKING))
    cards = dict(block(block(prepare(BLOCKING)).directory.view(store, fresh=fresh)).known.by_agent)
    names, deployed = {card.name for card in cards.values()}, settings().agents
    for card in _declared(registry(), settings().peer):
        # Peers may share a code base, and each run a part of it.
        if card.agent in cards or card.name not in names or deployed is None or card.name in deployed:
            cards[card.agent] = card
    rules = store.keyring.trust.rules
    return {name: card for name, card in cards.items() if rules.lists(Surface.API, name) and skills_of(card)}


def running() -> set[str]:
    return set(block(block(prepare(BLOCKING)).directory.view(block(connect(BLOCKING)))).live.by_agent)


def find(name: str) -> Card:
    """The one allowlisted agent called `name` or `peer/name`. A bare name prefers this peer's."""
    for fresh in (False, True):
        cards = offered(fresh=fresh)
        if card := cards.get(name) or cards.get(f"{settings().peer}/{name}"):
            return card
        named = sorted(agent for agent, card in cards.items() if card.name == name)
        if len(named) > 1:
            raise ValidationError({"agent": f"Say which: {' or '.join(named)}."})
        if named:
            return cards[named[0]]
    raise NotFound


def _taking(card: Card, type_name: str | None) -> list[Skill]:
    skills = [skill for skill in skills_of(card) if type_name in (None, skill.type)]
    if len({skill.type for skill in skills}) != 1:
        types = sorted({skill.type for skill in skills_of(card)})
        raise ValidationError({"type": f"Give a type that {card.name} takes: {' or '.join(types)}."})
    return skills


def _encode(skill: Skill, data: Any) -> bytes:
    """Checks the card's schema and then, if the class behind it is declared here, its validators."""
    inputs = (handler.input for each in registry().agents.values() for handler in each.handlers)
    known = next(
        (each for each in inputs if (each.name, each.schema) == (skill.type, skill.input_schema)), None
    )
    try:
        payload = skill.encode(data)
        if known:
            known.decode(payload)
    except InvalidInput as error:
        raise ValidationError({"input": str(error)}) from None
    except RecursionError:
        raise ValidationError({"input": "It is nested too deeply."}) from None
    return payload


def draft_for(card: Card, skills: list[Skill], data: Any, owner: Any) -> Draft:
    """A task for the first of `skills`, which take one type, that wants `data`."""
    payload = _encode(skills[0], data)
    skill = next((each for each in skills if each.filter.matches_payload(payload)), None)
    if skill is None:
        wanted = ", or ".join(" and ".join(each.where) for each in skills)
        raise ValidationError({"input": f"{card.name} takes only input where {wanted}."})
    # By its full name, so that no other peer's agent of that name can take it.
    options: sending.Options = {"to": card.agent, "owner": owner}
    return sending.draft(Encoded(skill.type, payload, {}), skill.space, options, owed=True)


def submit(card: Card, type_name: str | None, data: Any, owner: Any, key: str | None) -> tuple[str, bool]:
    """The task's id, and whether it is new."""
    draft = draft_for(card, _taking(card, type_name), data, owner)
    if key is not None:
        # The prefix keeps callers from claiming keys that the project's own code uses for them.
        draft = block(sending.keyed(BLOCKING, draft, f"api:{key}"))
    [reply] = block(sending.send_now(BLOCKING, [draft]))
    return draft.header.id, reply == "new"

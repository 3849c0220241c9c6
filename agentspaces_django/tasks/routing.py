"""Decides which space a task goes to."""

from functools import lru_cache
from typing import NamedTuple

from ..agents.cards import Skill, card_of
from ..agents.directory import Cards
from ..agents.registry import Registry, registry
from ..conf import check_space
from ..exceptions import InvalidInput, choices
from ..group import connect, prepare
from ..space.faces import Face


class Route(NamedTuple):
    space: str
    type: str
    skill: Skill | None  # Its schema checks input that is given as plain data.


@lru_cache(maxsize=1)
def _cards_of(declared: Registry) -> Cards:
    return Cards(map(card_of, declared.agents.values()))


@lru_cache(maxsize=1024)
def _find(cards: Cards, type_name: str | None, space: str | None, to: str | None) -> Route | None:
    candidates = cards.named(to) if to else cards.taking(type_name or "")
    routes = {
        (skill.space, skill.type): Route(skill.space, skill.type, skill)
        for _, skill in candidates
        if type_name in (None, skill.type) and space in (None, skill.space)
    }
    if len(types := sorted({name for _, name in routes})) > 1:
        raise InvalidInput(f"Agent {to!r} takes {' and '.join(types)}. Say which with type=.")
    if len(routes) > 1:
        spaces = " and ".join(sorted(name for name, _ in routes))
        raise InvalidInput(f"{types[0]} is taken in the spaces {spaces}. Say which with space=.")
    return next(iter(routes.values()), None)


def _refusal(known: list[Cards], type_name: str | None, to: str | None) -> InvalidInput:
    cards = [card for each in known for card in each.by_agent.values()]
    if not to:
        types = {skill.type for card in cards for skill in card.skills}
        return InvalidInput(
            f"No agent takes {type_name}. Declare one in an agents.py, or pass space= if one will come "
            f"later. As for the types that are taken: {choices(type_name, types - {type_name})}"
        )
    taken = {f"{skill.type} in {skill.space!r}" for each in known for _, skill in each.named(to)}
    if taken:
        return InvalidInput(
            f"Agent {to!r} does not take that {type_name}. It takes {', '.join(sorted(taken))}."
        )
    return InvalidInput(f"There is no agent {to!r}. {choices(to, {card.name for card in cards})}")


async def route(
    face: Face, type_name: str | None, space: str | None, to: str | None, *, plain: bool = False
) -> Route:
    """Looks among this project's agents, then among the fleet's cards."""
    local = _cards_of(registry())
    if found := _find(local, type_name, space, to):
        return found
    if space is not None:
        check_space(space)
        if type_name and not to and not plain:
            return Route(space, type_name, None)
    store, directory = await connect(face), (await prepare(face)).directory
    for fresh in (False, True):
        view = await directory.view(store, fresh=fresh)
        if found := _find(view.live, type_name, space, to) or _find(view.known, type_name, space, to):
            return found
    raise _refusal([local, view.known], type_name, to)

"""The assets on the fleet's cards, and which of them may be believed."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from ..agents.cards import Card, Skill
from ..agents.directory import Cards
from ..conf import settings
from ..durations import seconds
from ..exceptions import InvalidInput, NotPermitted, Undecided, choices
from ..group import connect, prepare
from ..models import Operation
from ..space.faces import Face
from ..space.filters import Schema
from ..space.names import check_name
from ..space.store import Store
from ..space.verdicts import TAKE
from .declarations import KIND


@dataclass(frozen=True, eq=False)
class Asset:
    name: str
    description: str  # As its agent wrote it.
    parameters: Schema  # A JSON schema.
    agent: str  # peer/name
    freshness: float  # Seconds.
    shared: bool
    card: Card = field(repr=False)
    skill: Skill = field(repr=False)


def _asset(card: Card, skill: Skill) -> Asset:
    name = check_name(skill.about.get("name"), "asset")
    freshness = seconds(skill.about.get("freshness", 0), "freshness", allow_zero=True)
    check_name(skill.space, "space")
    check_name(skill.type, "type")
    shared, description = skill.about.get("shared") is True, skill.description or card.description
    return Asset(name, description, skill.input_schema, card.agent, freshness, shared, card, skill)


@lru_cache(maxsize=4)
def offered(cards: Cards) -> dict[str, list[Asset]]:
    """Who offers each asset, permitted or not: this peer first, and then by name."""
    found: dict[str, list[Asset]] = {}
    for card in sorted(cards.by_agent.values(), key=lambda card: (card.peer != settings().peer, card.agent)):
        for skill in card.duties:
            if skill.kind == KIND:
                with suppress(InvalidInput):  # A card may say anything.
                    asset = _asset(card, skill)
                    found.setdefault(asset.name, []).append(asset)
    return dict(sorted(found.items()))


async def refusal(store: Store, asset: Asset) -> str | None:
    """Why its agent may not serve it, if so."""
    try:
        for operation, scope in ((Operation.CONNECTOR_SERVE, asset.name), (TAKE, asset.skill.space)):
            if not (verdict := await store.verdict(asset.agent, operation, scope)).allowed:
                return verdict.reason
    except Undecided as error:
        return str(error).removesuffix(".")
    return None


async def _chosen(store: Store, offers: Iterable[Asset], surface: str | None) -> Asset | None:
    for asset in offers:
        listed = surface is None or store.keyring.trust.rules.lists(surface, asset.agent)
        if listed and not await refusal(store, asset):
            return asset
    return None


async def assets(face: Face, surface: str | None = None, *, fresh: bool = False) -> list[Asset]:
    """The live assets that may be served, by name. With `surface`, those whose agent its allowlist has."""
    store = await connect(face)
    view = await (await prepare(face)).directory.view(store, fresh=fresh)
    return [each for offers in offered(view.live).values() if (each := await _chosen(store, offers, surface))]


async def find(face: Face, name: str, surface: str | None = None) -> Asset:
    """The asset of that name. Its agent need not be live: a query waits for one that is restarting."""
    if not isinstance(name, str):
        raise InvalidInput(f"An asset is named by text, and {name!r:.80} is not.")
    store, directory = await connect(face), (await prepare(face)).directory
    for fresh in (False, True):
        view = await directory.view(store, fresh=fresh)
        offers = offered(view.live).get(name, []) + offered(view.known).get(name, [])
        if found := await _chosen(store, offers, surface):
            return found
    if offers and surface is None:  # A surface's callers learn nothing of what they may not reach.
        reason = await refusal(store, offers[0])
        raise NotPermitted(f"{offers[0].agent} may not serve asset {name!r}, as {reason}.")
    names = [each.name for each in await assets(face, surface)]
    hint = choices(name[:200], names)
    if hint.startswith("Did you mean"):
        hint += f" {choices('', names)}"
    raise InvalidInput(f"There is no asset {name!r:.200}. {hint}")

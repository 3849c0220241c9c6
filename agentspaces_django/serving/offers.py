"""The servers that this process would believe, going by their cards."""

import json
from collections.abc import Callable
from typing import NamedTuple

from ..agents.cards import Card
from ..agents.directory import Cards, View
from ..agents.registry import registry
from ..conf import settings
from ..exceptions import Undecided, choices
from ..group import connect, prepare
from ..space.faces import Face
from ..space.store import Store
from .catalog import matches
from .wire import REQUEST, SERVE, Piece, Refusal


class Offer(NamedTuple):
    card: Card
    models: list[str]
    bids: bool
    keep: float

    @property
    def server(self) -> str:
        return self.card.agent


async def view_of(store: Store, *, fresh: bool = False) -> View:
    return await (await prepare(store.face)).directory.view(store, fresh=fresh)


def _offers(cards: Cards) -> list[Offer]:
    space = settings().model_client.space
    return [
        Offer(card, each.about.get("models", []), each.kind == "auction", each.about.get("keep", 600.0))
        for card in cards.built_in.values()
        for each in card.skills + card.duties
        if each.type == REQUEST and each.space == space
    ]


async def _distrust(store: Store, offer: Offer, model: str) -> str | None:
    try:
        verdict = await store.verdict(offer.server, SERVE, model)
    except Undecided as error:
        return str(error).removesuffix(".")
    return None if verdict.allowed else verdict.reason


async def _objection(store: Store, offer: Offer, model: str) -> str | None:
    return await _distrust(store, offer, model) or await offer.card.lanes[0].hindrance(store)


async def is_expected(store: Store, view: View, model: str) -> bool:
    """Whether a server that would be believed has offered it lately, though it may be down or paused."""
    offering = [offer for offer in _offers(view.known) if matches(model, offer.models)]
    return any([not await _distrust(store, offer, model) for offer in offering])


async def offers_of(store: Store, cards: Cards, model: str) -> list[Offer]:
    offering = [offer for offer in _offers(cards) if matches(model, offer.models)]
    return [offer for offer in offering if not await _objection(store, offer, model)]


async def own_offers(store: Store, view: View, model: str) -> list[Offer]:
    """That of this process's own server, which is not live while its worker drains."""
    own = {f"{settings().peer}/{each.name}" for each in registry().built_in}
    return [offer for offer in await offers_of(store, view.known, model) if offer.server in own]


async def served(store: Store, shown: Callable[[str], bool] | None = None) -> list[str]:
    """The models that can be called now."""
    models = {
        model
        for offer in _offers((await view_of(store)).live)
        for model in offer.models
        if (not shown or shown(model)) and not await _objection(store, offer, model)
    }
    return sorted(models)


async def listing(face: Face, path: str, shown: Callable[[str], bool] | None) -> Piece:
    """The answer to GET /models, or /models/<name>."""
    store, name = await connect(face), path.removeprefix("/models").removeprefix("/")
    models = {
        model: {"id": model, "object": "model", "created": 0, "owned_by": "fleet"}
        for model in await served(store, shown)
    }
    if name and name not in models:
        raise await unserved(store, name, shown)
    said = models[name] if name else {"object": "list", "data": list(models.values())}
    return Piece(200, {"content-type": "application/json"}, json.dumps(said).encode())


async def unserved(store: Store, model: str, shown: Callable[[str], bool] | None) -> Refusal:
    """Why no server can be asked. An outside caller, who has `shown`, learns nothing of peers or grants."""
    view, names = await view_of(store), await served(store, shown)
    there_are = f"Served models: {', '.join(names[:50])}." if names else "No models are served."
    if len(names) > 1 and (hint := choices(model, names)).startswith("Did"):
        there_are += f" {hint}"
    for offer in _offers(view.live) if not shown else ():
        if matches(model, offer.models) and (objection := await _objection(store, offer, model)):
            there_are += f" {offer.server} offers it, but {objection}."
    if (not shown or shown(model)) and (await is_expected(store, view, model) or not _offers(view.live)):
        fix = "" if shown else " Is a worker running with AGENTSPACES['MODEL_SERVER']['ENABLED'] = True?"
        return Refusal(503, "no_model_server", f"No server for model {model!r} is running. {there_are}{fix}")
    return Refusal(404, "model_not_found", f"The model {model!r:.100} is not served. {there_are}")

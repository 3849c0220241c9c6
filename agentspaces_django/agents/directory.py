"""The cards of the whole fleet. Each deployment publishes its cards as one signed deck."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ..conf import settings
from ..exceptions import EntryRejected
from ..space.batcher import Batcher, batches
from ..space.drafts import Draft, placement
from ..space.envelope import Header
from ..space.presence import roster
from ..space.store import Store
from .cards import Card, Skill, decode_deck, encode_deck

logger = logging.getLogger(__name__)

_DECK = "<deck>"


class Cards:
    """Cards by agent. Of several for one agent, the first counts."""

    def __init__(self, cards: Iterable[Card]) -> None:
        self.by_agent: dict[str, Card] = {}
        self.built_in: dict[str, Card] = {}
        for card in cards:
            (self.built_in if card.built_in else self.by_agent).setdefault(card.agent, card)

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[Card, Skill]]]:
        index = defaultdict(list)
        for card in self.by_agent.values():
            for skill in card.skills:
                for key in (skill.type, f"@{card.name}", f"@{card.agent}"):
                    index[key].append((card, skill))
        return dict(index)

    def taking(self, type_name: str) -> list[tuple[Card, Skill]]:
        return self._by_name.get(type_name, [])

    def named(self, name: str) -> list[tuple[Card, Skill]]:
        """The skills of the agents called `name` or `peer/name`."""
        return self._by_name.get(f"@{name}", [])


@dataclass(frozen=True, eq=False)
class View:
    live: Cards  # Some process runs them now.
    known: Cards  # Live, or run lately enough that work still waits for them.
    remembered: Cards  # Known, or no longer collecting work.


async def publish(store: Store, cards: list[Card]) -> str:
    """Publishes a deck, marks its lanes as running, and gives its id."""
    payload = encode_deck(cards)
    draft = Draft(Header(store.keyring.digest(store.keyring.peer.encode(), payload), "", _DECK, {}), payload)
    [sealed] = store.seal([draft])
    if sealed.blob:
        await store.stash(sealed)
    lanes = [(lane.topic, lane.name, lane.sifted, lane.feeds) for card in cards for lane in card.lanes]
    # The cards go last: whoever sees them counts on the reactions' cursors.
    for batch in batches(lanes):
        await store.link.call("join", {"lanes": batch, "keep": store.keep})
    await store.link.call("join", {"deck": placement(draft, sealed), "lanes": [], "keep": store.keep})
    return draft.header.id


class Directory:
    def __init__(self, awaiting: Store) -> None:
        self._awaiting = awaiting
        self._decks: dict[str, list[Card]] = {}
        self._view = View(Cards(()), Cards(()), Cards(()))
        self._source: object = None
        self._signers: object = None
        self._read_at = -math.inf
        self._readers: Batcher[None, View] = Batcher(self._read_for_all)

    async def view(self, store: Store, *, fresh: bool = False) -> View:
        """The fleet as it was at most TOOLS.CACHE_TTL ago. It is the same object until something changes."""
        fresh = fresh or store.keyring.trust.signers != self._signers
        if not fresh and time.monotonic() - self._read_at < settings().tools.cache_ttl:
            return self._view
        return await (self._read(store) if store.face.blocking else self._readers.add(None))

    def deck(self, deck_id: str) -> list[Card]:
        """One deployment's cards, as of the last view."""
        return self._decks.get(deck_id, [])

    async def _read_for_all(self, readers: list[None]) -> list[View]:
        return [await self._read(self._awaiting)] * len(readers)

    async def _read(self, store: Store) -> View:
        started, signers = time.monotonic(), store.keyring.trust.signers
        kept = self._decks if signers == self._signers else {}  # Cards stand or fall with their signatures.
        processes, ages = await roster(store)
        # In a rolling deploy, the newest process describes an agent.
        processes.sort(key=lambda process: -process.profile.get("started", 0))
        serving = (each.profile.get("deck") for each in processes if not each.profile.get("draining"))
        decks = {deck: kept.get(deck) or await self._load(store, deck) for deck in ages}
        live = [deck for deck in dict.fromkeys(serving) if deck in decks]
        recent = [deck for deck, age in ages.items() if age < settings().retention.lanes]

        def cards(*groups: Iterable[str]) -> Cards:
            return Cards(card for group in groups for deck in group for card in decks[deck])

        source = (live, set(recent), {deck for deck, found in decks.items() if found})
        if source != self._source:
            self._view = View(cards(live), cards(live, recent), cards(live, decks))
        self._decks, self._source, self._signers, self._read_at = decks, source, signers, started
        return self._view

    async def _load(self, store: Store, deck: str) -> list[Card]:
        try:
            [opened] = await store.load([deck])
            return decode_deck(opened.peer, opened.payload) if opened and opened.header.type == _DECK else []
        except (EntryRejected, ValueError, LookupError, TypeError) as error:
            _report_once(deck, str(error))
            return []


@lru_cache(maxsize=256)
def _report_once(deck: str, reason: str) -> None:
    logger.warning("Ignored the agent cards %s: %s", deck, reason)

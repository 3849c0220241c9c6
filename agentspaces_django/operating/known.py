"""The peers, agents, spaces, models and assets that an operator can name."""

from contextlib import suppress
from functools import cached_property

from ..agents.cards import Card, card_of
from ..agents.directory import Cards, View
from ..agents.registry import registry
from ..assets.catalog import offered
from ..conf import settings
from ..exceptions import FleetError, InvalidInput, choices
from ..group import connect, prepare
from ..models import Peer, SpaceRule, Surface
from ..space.faces import BLOCKING, block
from ..space.names import check_name


class Known:
    """As of one request or command. Without Redis, it knows what this project and the database declare."""

    def __init__(self) -> None:
        self.problem = ""
        self._view = View(Cards(()), Cards(()), Cards(()))
        try:
            store = block(connect(BLOCKING))
            self._view = block(block(prepare(BLOCKING)).directory.view(store, fresh=True))
        except FleetError as error:
            self.problem = f"Only this project's own agents are known, and not which are live: {error}"

    @cached_property
    def _cards(self) -> Cards:
        declared = map(card_of, [*registry().agents.values(), *registry().built_in])
        return Cards(
            [*self._view.remembered.by_agent.values(), *self._view.known.built_in.values(), *declared]
        )

    @cached_property
    def agents(self) -> dict[str, Card]:
        return dict(sorted(self._cards.by_agent.items()))

    @cached_property
    def built_in(self) -> dict[str, Card]:
        """The fleet's own agents, which need grants like any other."""
        return dict(sorted(self._cards.built_in.items()))

    @cached_property
    def live(self) -> dict[str, Card]:
        return self._view.live.by_agent | self._view.live.built_in

    @cached_property
    def peers(self) -> dict[str, Peer]:
        return {peer.name: peer for peer in Peer.objects.order_by("name")}

    @cached_property
    def spaces(self) -> list[str]:
        ruled = SpaceRule.objects.filter(group=settings().group).values_list("name", flat=True)
        named = {*settings().all_spaces, *ruled}
        for skill in (skill for card in self.agents.values() for skill in card.skills + card.duties):
            with suppress(InvalidInput):  # A card may say anything.
                named.add(check_name(skill.space, "space"))
        return sorted(named)

    @cached_property
    def models(self) -> list[str]:
        conf = settings()
        return sorted({conf.model, *(name for each in conf.providers.values() for name in each.models)})

    @cached_property
    def assets(self) -> list[str]:
        return list(offered(Cards(self.agents.values())))

    def takers(self, space: str) -> list[Card]:
        cards = (self.agents | self.built_in).values()
        return [card for card in cards if any(lane.space == space for lane in card.lanes)]

    def agent(self, name: str) -> str:
        """`peer/name` for a name that may be bare: the one on a published card, or else this peer's."""
        if "/" in name:
            return name
        found = sorted(card.agent for card in self._view.remembered.by_agent.values() if card.name == name)
        if len(found) > 1:
            raise InvalidInput(f"Several peers have an agent {name!r}. Name one: {', '.join(found)}.")
        return found[0] if found else f"{settings().peer}/{name}"

    def listed(self, surface: str, name: str) -> str:
        """A name as an allowlist holds it."""
        if surface == Surface.MODELS or name == "*":
            return name
        if name in self.peers and self.agent(name) not in self.agents:
            raise InvalidInput(f"{name!r} is a peer. For all its agents, write {name}/*.")
        return self.agent(name)

    def subject(self, who: str) -> tuple[Peer, str]:
        """The peer and agent in `peer/agent`, `peer/*`, `peer` or `agent`. No agent means the whole peer."""
        if who in self.peers:
            if namesake := next((each for each, card in self.agents.items() if card.name == who), None):
                raise InvalidInput(f"{who!r} is both a peer and an agent. Write {who}/* or {namesake}.")
            return self.peers[who], ""
        peer, _, agent = self.agent(who).partition("/")
        if peer not in self.peers:
            raise InvalidInput(f"There is no peer {peer!r}. {choices(peer, self.peers)}")
        return self.peers[peer], "" if agent == "*" else check_name(agent, "agent")

    def doubt_agent(self, name: str) -> list[str]:
        """A warning if `peer/agent` or `peer/*` may be a slip."""
        peer, _, agent = name.partition("/")
        if name != "*" and peer not in self.peers:
            return [f"There is no peer {peer!r}. {choices(peer, self.peers)}"]
        if agent in ("", "*") or name in self.agents or name in self.built_in:
            return []
        # Whole names are all alike in their peer, so the agent's part is compared alone.
        near = {card.name for card in self.agents.values()} | {*self.peers}
        hint = choices(name, self.agents) if agent in near else choices(agent, near)
        return [f"No agent {name} is known. {hint}"]

    def doubt_space(self, name: str) -> list[str]:
        if name == "*" or name in self.spaces:
            return []
        return [f"No space {name!r} is known. {choices(name, self.spaces)}"]

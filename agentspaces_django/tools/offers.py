"""Which tools the cards make, and which of those a surface lists."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import cast

from ..agents.cards import Skill
from ..agents.directory import Cards
from ..conf import extension, settings
from ..exceptions import Misconfigured, Undecided
from ..space.store import Store
from ..space.verdicts import TAKE
from ..trust.policy import Policy
from .agent_tool import AgentTool
from .selection import offered
from .tool import LEGAL_NAME, object_schema


def _has_root(skill: Skill) -> bool:
    """A card may say anything, and a bad one must not cost every other agent its tool."""
    try:
        object_schema(skill.input_schema)
    except (LookupError, TypeError, AttributeError):
        return False
    return True


class Listed:
    """The tools on one surface's allowlist, but for those whose agent the rules keep from taking calls."""

    def __init__(self, tools: Mapping[str, AgentTool], rules: Policy, surface: str) -> None:
        self.tools: dict[str, AgentTool] = {}
        self.unsettled: set[str] = set()  # For the authorizer to say, which may change its mind at any time.
        for name, tool in tools.items():
            if rules.lists(surface, tool.agent):
                verdict = rules.judge(tool.agent, TAKE, tool.skill.space)
                if verdict is None:
                    self.unsettled.add(name)
                if verdict is None or verdict.allowed:
                    self.tools[name] = tool

    @cached_property
    def in_order(self) -> tuple[AgentTool, ...]:
        return tuple(self.tools.values())

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.tools)}

    @cached_property
    def by_agent(self) -> dict[str, list[str]]:
        """Tool names, by `peer/name` and by `name`."""
        names = defaultdict(list)
        for name, tool in self.tools.items():
            names[tool.agent].append(name)
            names[tool.card.name].append(name)
        return dict(names)

    async def permits(self, store: Store, name: str) -> bool:
        if name not in self.unsettled:
            return name in self.tools
        try:
            return (await store.verdict(self.tools[name].agent, TAKE, self.tools[name].skill.space)).allowed
        except Undecided:
            return False  # It takes no work meanwhile, which is no reason to do without the others.


class _Offers:
    """Every tool that some cards make. They are named before any allowlist applies, so alike on all."""

    def __init__(self, cards: Cards) -> None:
        conf = settings().tools
        # A tool sets no tags, so a handler that asks for some would never see its calls.
        offers = [
            (card, skill)
            for _, card in sorted(cards.by_agent.items())
            for skill in card.skills
            if conf.enabled and not skill.tags and _has_root(skill) and offered(card, skill)
        ]
        names = list(extension(conf.naming).names(offers))
        if len(set(names)) != len(offers) or not all(map(LEGAL_NAME.fullmatch, names)):
            raise Misconfigured(f"{conf.naming} must give each tool a distinct, legal name. It gave {names}.")
        self._tools = {name: AgentTool(name, *offer) for name, offer in zip(names, offers, strict=True)}
        self._listed: dict[str, tuple[Policy, Listed]] = {}

    def listed(self, store: Store, surface: str) -> Listed:
        """It is the same object until the rules change what it holds."""
        rules = cast(Policy, store.keyring.trust.rules)
        judged_by, listed = self._listed.get(surface, (None, None))
        if listed is None or judged_by is not rules:
            new = Listed(self._tools, rules, surface)
            if listed is None or (new.tools, new.unsettled) != (listed.tools, listed.unsettled):
                listed = new
            self._listed[surface] = rules, listed
        return listed


offers_of = lru_cache(maxsize=2)(_Offers)

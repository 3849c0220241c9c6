"""Extension points: which agents become tools, and what those are called."""

import re
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from typing import Protocol

from ..agents.cards import Card, Skill
from ..conf import extension, settings


class ToolFilter(Protocol):
    """Named by TOOLS.FILTER. It is asked again when the fleet's cards change, and must not block."""

    def allows(self, card: Card, skill: Skill) -> bool: ...


class ToolNaming(Protocol):
    """Named by TOOLS.NAMING."""

    def names(self, offers: Sequence[tuple[Card, Skill]]) -> Sequence[str]:
        """One distinct name for each offer, of up to 64 ASCII letters, digits, '_' and '-'."""


def offered(card: Card, skill: Skill) -> bool:
    """Whether the settings let a model know of a handler. An allowlist applies besides."""
    conf = settings().tools
    return (card.attested or not conf.require_attested) and bool(extension(conf.filter).allows(card, skill))


class EveryAgent:
    def allows(self, card: Card, skill: Skill) -> bool:
        return True


class PrefixedNames:
    """`fleet_<agent>`, or `fleet_<agent>_<method>` for an agent with several handlers.

    A name that is too long, not ASCII or shared gets a suffix that depends only on whose it is, so it stays
    the same across restarts.
    """

    def names(self, offers: Sequence[tuple[Card, Skill]]) -> Sequence[str]:
        prefix = settings().tools.prefix
        wanted = [prefix + c.name + (f"_{s.method}" if len(c.skills) > 1 else "") for c, s in offers]
        legal = [re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in wanted]
        uses = Counter(legal)
        return [
            name
            if len(name) <= 64 and uses[name] == 1 and original.isascii()
            else f"{name[:55]}_{sha256(f'{card.agent}.{skill.method}'.encode()).hexdigest()[:8]}"
            for name, original, (card, skill) in zip(legal, wanted, offers, strict=True)
        ]

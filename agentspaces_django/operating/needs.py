"""What an agent must be permitted in a space, going by its card."""

from collections.abc import Iterator

from ..agents.cards import Card, Skill
from ..agents.handlers import default_space
from ..conf import settings
from ..coordination.epochs import Value
from ..coordination.proposals import CLERK, Proposal, vote_space
from ..space.verdicts import TAKE, VOTE, WRITE


def _writes_to(skill: Skill) -> Iterator[str]:
    """A card does not say where results go, so these are the defaults."""
    if skill.kind == "propose":
        yield vote_space(None)
    for name in () if skill.kind in ("propose", "ballot", "bid") else skill.output_schemas:
        if name == Proposal.__entry_type__:
            yield vote_space(None)
        elif name == Value.__entry_type__:
            yield settings().aggregates.space
        else:
            yield default_space(None) if skill.kind in ("on_decision", "on_estimate") else skill.space


def needs(card: Card, space: str) -> list[str]:
    every = card.skills + card.duties
    here = [each for each in every if each.space == space]
    counts = bool(here) and card.built_in and card.name == CLERK  # It writes decisions and estimates.
    needed = {
        TAKE: bool(here),
        WRITE: counts or any(space in _writes_to(each) for each in every),
        VOTE: any(each.kind == "ballot" for each in here),
    }
    return [operation for operation in needed if needed[operation]]

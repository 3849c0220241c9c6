"""Crash-safe LLM agent fleets for Django."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agents.declarations import agent, take
    from .agents.returns import Entries, Tagged
    from .assets.declarations import asset
    from .assets.querysets import serve_queryset
    from .coordination.aggregates import on_estimate
    from .coordination.auctions import bid
    from .coordination.epochs import Contribution, Estimate
    from .coordination.joins import join
    from .coordination.parts import Part
    from .coordination.proposals import Ballot, Decision, Motion, Proposal
    from .coordination.reactions import notify
    from .coordination.reducers import reduce
    from .coordination.voting import ballot, on_decision, propose
    from .exceptions import Fail, Retry
    from .runtime.take import current_take

__all__ = [
    "Ballot",
    "Contribution",
    "Decision",
    "Entries",
    "Estimate",
    "Fail",
    "Motion",
    "Part",
    "Proposal",
    "Retry",
    "Tagged",
    "agent",
    "asset",
    "ballot",
    "bid",
    "current_take",
    "join",
    "notify",
    "on_decision",
    "on_estimate",
    "propose",
    "reduce",
    "serve_queryset",
    "take",
]

# Django imports this package before models may be loaded, so its names resolve on first use.
_HOMES = {
    ".agents.declarations": ("agent", "take"),
    ".agents.returns": ("Entries", "Tagged"),
    ".assets.declarations": ("asset",),
    ".assets.querysets": ("serve_queryset",),
    ".coordination.aggregates": ("on_estimate",),
    ".coordination.auctions": ("bid",),
    ".coordination.epochs": ("Contribution", "Estimate"),
    ".coordination.joins": ("join",),
    ".coordination.parts": ("Part",),
    ".coordination.proposals": ("Ballot", "Decision", "Motion", "Proposal"),
    ".coordination.reactions": ("notify",),
    ".coordination.reducers": ("reduce",),
    ".coordination.voting": ("ballot", "on_decision", "propose"),
    ".exceptions": ("Fail", "Retry"),
    ".runtime.take": ("current_take",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

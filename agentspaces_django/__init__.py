"""Crash-safe LLM agent fleets for Django."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agents.declarations import agent, take
    from .agents.returns import Entries, Tagged
    from .assets.declarations import asset
    from .assets.querysets import serve_queryset
    from .exceptions import Fail, Retry
    from .runtime.take import current_take

__all__ = ["Entries", "Fail", "Retry", "Tagged", "agent", "asset", "current_take", "serve_queryset", "take"]

# Django imports this package before models may be loaded, so its names resolve on first use.
_HOMES = {
    "agent": ".agents.declarations",
    "take": ".agents.declarations",
    "asset": ".assets.declarations",
    "serve_queryset": ".assets.querysets",
    "Entries": ".agents.returns",
    "Tagged": ".agents.returns",
    "Fail": ".exceptions",
    "Retry": ".exceptions",
    "current_take": ".runtime.take",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)

"""What the screens need of the fleet. Every command imports the screens, so write `late.name` at each use."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..group import connect
    from ..operating import acts, effects
    from ..operating.known import Known
    from ..trust.secrets import database
    from ..usage.standing import standings
else:
    _HOMES = {
        "Known": "operating.known:Known",
        "acts": "operating.acts:",
        "connect": "group:connect",
        "database": "trust.secrets:database",
        "effects": "operating.effects:",
        "standings": "usage.standing:standings",
    }

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return resolve_name(f"agentspaces_django.{_HOMES[name]}")


__all__ = ["Known", "acts", "connect", "database", "effects", "standings"]

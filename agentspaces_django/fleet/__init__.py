"""What application code calls. Every command imports `agents.py`, so `public.py` is loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        # Tools such as `inspect` and `doctest` ask any module that they meet for private names.
        if name == "__all__" or not name.startswith("_"):
            public = vars(import_module(".public", __name__))
            if name in public:
                return globals().setdefault(name, public[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return dir(import_module(".public", __name__))

"""Every command that runs checks loads the URLconf, and should not wait for DRF and Redis's client."""

from functools import cached_property
from typing import Any

from django.utils.module_loading import import_string


class View:
    """Stands in a URLconf for the sync view, or view class, at a path. Its first request imports it."""

    def __init__(self, path: str) -> None:
        self.__module__, _, self.__name__ = path.rpartition(".")
        self.__qualname__ = self.__name__

    @cached_property
    def _view(self) -> Any:
        found = import_string(f"{self.__module__}.{self.__name__}")
        return found.as_view() if hasattr(found, "as_view") else found

    def __call__(self, request: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._view(request, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """Middleware and schema generators read marks such as `csrf_exempt` from the view."""
        # Any reverse() asks every view for its `view_class`, only to name it.
        if name.startswith("__") or name in ("_view", "view_class"):
            raise AttributeError(name)
        return getattr(self._view, name)

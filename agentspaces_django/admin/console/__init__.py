"""The live overview. `panel` adds to it, and `fragment` makes part of any console page live."""

from .live import fragment
from .panels import panel

__all__ = ["fragment", "panel"]

"""The live overview. `panel` adds to it, and `fragment` makes part of any console page live."""

from . import actions, assets, discovery, overview
from .live import fragment
from .panels import panel

__all__ = ["actions", "assets", "discovery", "fragment", "overview", "panel"]

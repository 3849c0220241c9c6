"""Registers the console's own panels and fragments. Its first page or its socket imports this."""

from .console import assets, discovery, overview
from .coordination import panels, sections
from .tasks import conversations, dead_letters, detail, lists
from .usage import page

__all__ = [
    "assets",
    "conversations",
    "dead_letters",
    "detail",
    "discovery",
    "lists",
    "overview",
    "page",
    "panels",
    "sections",
]

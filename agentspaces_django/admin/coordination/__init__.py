"""Votes, joins, auctions and epochs: panels on the overview, and sections on their entries' pages."""

from . import panels, sections

__all__ = ["panels", "sections"]

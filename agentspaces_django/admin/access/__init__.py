"""Peers, spaces, grants, allowlists and tokens. The commands share acts, effects, known and question."""

from . import allowlists, grants, peers, spaces, tokens

__all__ = ["allowlists", "grants", "peers", "spaces", "tokens"]

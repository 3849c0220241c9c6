"""Peers, spaces, grants, allowlists and tokens."""

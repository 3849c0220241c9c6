"""Reactions, votes, aggregates, joins, reducers and auctions: layers over lanes."""

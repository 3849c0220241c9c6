"""The speed of reactions, votes, joins, reducers and auctions."""

"""Votes, joins, auctions and epochs: panels on the overview, and sections on their entries' pages."""

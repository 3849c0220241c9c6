"""A project whose asset keeps count, in files, of the queries that reach it."""

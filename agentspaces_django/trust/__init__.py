"""Keys and tokens, which the database holds."""

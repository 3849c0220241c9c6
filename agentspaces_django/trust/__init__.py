"""Who is trusted with what: keys, peers, grants and tokens, which the database holds."""
